"""The names of media types."""

CSV, JSON, NPY = "text/csv", "application/json", "application/x-npy"
OCTET_STREAM, ANY = "application/octet-stream", "*/*"
UTF8_TYPES = [JSON, CSV]
