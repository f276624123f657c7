"""What `output_fn` may return."""

from collections.abc import Mapping


class Response:
    def __init__(
        self,
        response: str | bytes = b"",
        accept: str = "application/json",
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        mimetype: str | None = None,
    ) -> None:
        self.data = response.encode() if isinstance(response, str) else response
        self.status_code, self.headers, self.content_type = int(status), headers, mimetype or accept

    def get_data(self) -> bytes:
        return self.data
