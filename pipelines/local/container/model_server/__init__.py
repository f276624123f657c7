"""Serves a script's hooks as the toolkit in its framework's image does. It imports nothing from `pipelines`."""

KEY_VARIABLE, KEY_HEADER = "PIPELINES_SERVER_KEY", "X-Server-Key"
"""The server answers only requests whose header has the key that it was started with."""
PASSED_ON = ("Content-Type", "Accept", "X-Amzn-SageMaker-Custom-Attributes")
"""The headers of an invocation that reach a model."""
OLD_FLASK_VARIABLE = "PIPELINES_OLD_FLASK"
"""Set for an image with Flask 1, in which a hook may not return a list."""
