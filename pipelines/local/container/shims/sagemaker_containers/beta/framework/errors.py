"""The toolkit's exceptions."""


class ClientError(Exception):
    """The request or the script is at fault."""


class UnsupportedFormatError(Exception):
    def __init__(self, content_type: str) -> None:
        super().__init__(
            f"Content type {content_type} is not supported by this framework. The whole header must match, "
            "with no charset. Any other type needs an input_fn, and any other Accept needs an output_fn."
        )
