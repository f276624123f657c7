"""Data capture, in AWS's format. AWS delivers many requests to a file, minutes later. Here each has one at once."""

import base64
import json
import random
import uuid
from collections.abc import Mapping
from typing import Any

from pipelines.local.sagemaker.records import Backends


def capture(
    backends: Backends,
    config: Mapping[str, Any],
    folder: str,
    halves: Mapping[str, tuple[str, bytes]],
    inference_id: str | None,
) -> None:
    """`halves` has the content type and the body of `Input` and `Output`. `folder` is `<endpoint>/<variant>`."""
    if not config.get("EnableCapture") or random.uniform(0, 100) > config["InitialSamplingPercentage"]:
        return
    modes, now, event = (
        [each["CaptureMode"] for each in config["CaptureOptions"]],
        backends.clock.datetime(),
        uuid.uuid4(),
    )
    data = {
        f"endpoint{mode}": _half(config.get("CaptureContentTypeHeader", {}), mode, *half)
        for mode, half in halves.items()
        if mode in modes or "InputAndOutput" in modes
    }
    metadata = {"eventId": str(event), "inferenceTime": f"{now:%Y-%m-%dT%H:%M:%SZ}"}
    metadata |= {"inferenceId": inference_id} if inference_id else {}
    line = json.dumps({"captureData": data, "eventMetadata": metadata, "eventVersion": "0"})
    uri = f"{config['DestinationS3Uri'].rstrip('/')}/{folder}/{now:%Y/%m/%d/%H/%M-%S}-{event}.jsonl"
    with backends.objects.writing(uri) as path:
        path.write_text(f"{line}\n")


def _half(as_text: Mapping[str, list[str]], mode: str, content_type: str, body: bytes) -> dict[str, str]:
    plain = content_type.partition(";")[0].strip()
    encoding = next(
        (kind.upper() for kind in ("Csv", "Json") if plain in as_text.get(f"{kind}ContentTypes", ())),
        "BASE64",
    )
    data = base64.b64encode(body).decode() if encoding == "BASE64" else body.decode(errors="replace")
    return {"observedContentType": content_type, "mode": mode.upper(), "data": data, "encoding": encoding}
