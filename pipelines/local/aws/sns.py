"""SNS: shows each notification in the terminal, whatever its topic."""

import re
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import parse_qsl

from werkzeug.wrappers import Request, Response

from pipelines.local.api import ApiError, RoutedCall, signed_for
from pipelines.runs.progress import is_claimed, notification

_PUBLISHED = "<PublishResponse><PublishResult><MessageId>{}</MessageId></PublishResult></PublishResponse>"


@dataclass(frozen=True)
class Notification:
    topic: str
    subject: str
    message: str


class Topics:
    """A topic that the user has made with boto3 is moto's, and its subscribers get their messages too."""

    def __init__(self, moto: Callable[[Request], Response]) -> None:
        self.published: list[Notification] = []
        self._moto = moto
        self._made: set[str] = set()

    def route(self, request: Request) -> RoutedCall | None:
        if not signed_for(request, "sns"):
            return None
        fields = dict(parse_qsl(request.get_data(as_text=True)))
        if fields.get("Action") == "CreateTopic":
            self._made.add(fields.get("Name", ""))
        if fields.get("Action") == "Publish":
            return "Publish", lambda: self._publish(fields, request)
        return fields.get("Action", ""), lambda: self._moto(request)

    def _publish(self, fields: dict[str, str], request: Request) -> Response:
        sent = Notification(*(fields.get(key, "") for key in ("TopicArn", "Subject", "Message")))
        if not re.fullmatch(r"[^\x00-\x1f\x7f]{0,99}", sent.subject):
            raise ApiError("InvalidParameter", "Invalid parameter: Subject")
        if not 0 < len(sent.message.encode()) <= 262_144:
            raise ApiError("InvalidParameter", "Invalid parameter: Message is empty or too long")
        self.published.append(sent)
        if not is_claimed(sent.message):
            print(notification(sent.subject, sent.message), file=sys.stderr)
        if sent.topic.rpartition(":")[2] in self._made:
            return self._moto(request)
        return Response(_PUBLISHED.format(uuid.uuid4()), content_type="text/xml")
