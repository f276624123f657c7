"""The rules that come with the library."""
