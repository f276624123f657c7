"""The base class that some scripts build their hooks on."""

from typing import Any

from . import decoder, encoder, utils


class DefaultInferenceHandler:
    def default_input_fn(self, input_data: Any, content_type: str, context: Any = None) -> Any:
        return decoder.decode(input_data, content_type)

    def default_output_fn(self, prediction: Any, accept: str, context: Any = None) -> tuple[str | bytes, str]:
        known = (each for each in utils.parse_accept(accept) if each in encoder.SUPPORTED_CONTENT_TYPES)
        content_type = next(known, accept)
        return encoder.encode(prediction, content_type), content_type
