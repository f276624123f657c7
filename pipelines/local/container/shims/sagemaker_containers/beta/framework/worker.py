"""What `output_fn` may return: the part of Flask's `Response` that scripts use."""

from collections.abc import Iterable, Mapping


class Response:
    """As in the toolkit, `accept` is ignored, and a text `mimetype` gains a charset."""

    def __init__(
        self,
        response: str | bytes | Iterable[str | bytes] | None = None,
        accept: str | None = None,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        mimetype: str | None = None,
    ) -> None:
        parts = [response] if isinstance(response, str | bytes | bytearray) else response
        self.data = b"".join(_as_bytes(part) for part in (() if parts is None else parts))
        self.status_code, self.headers = int(status), dict(headers or {})
        if mimetype is None:
            self.content_type = self.headers.get("Content-Type", "application/json")
        else:
            self.content_type = mimetype + ("; charset=utf-8" if mimetype.startswith("text/") else "")

    @property
    def mimetype(self) -> str:
        return self.content_type.partition(";")[0].strip()

    def get_data(self) -> bytes:
        return self.data

    def set_data(self, value: str | bytes) -> None:
        self.data = _as_bytes(value)


def _as_bytes(part: object) -> bytes:
    if not isinstance(part, str | bytes | bytearray):
        raise TypeError(f"A reply's body must be text or bytes, not {type(part).__name__}.")
    return part.encode() if isinstance(part, str) else bytes(part)
