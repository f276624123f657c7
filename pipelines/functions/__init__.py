"""Lambda handlers. They import only boto3, the rules and the library's constants, as their archive has no more."""
