"""`Smoke Test`: a model must answer the requests that are required of it. It is also tried with its training rows."""

import base64
import hashlib
import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, NotRequired, TypedDict

from botocore.exceptions import ClientError

from pipelines.constants import MODEL_HEADING
from pipelines.functions.lib import async_requests
from pipelines.functions.lib.clients import ServiceBusy, client, retried_by_the_machine
from pipelines.functions.lib.clock import sleep
from pipelines.functions.lib.earlier_rows import on_earlier_rows
from pipelines.functions.lib.replies import has_non_finite, quality
from pipelines.functions.lib.s3 import read, read_json, read_json_or_none, write, write_json
from pipelines.functions.lib.training_rows import SINGLE_ROWS, Request

_TIME_TO_SPARE_MS = 180_000
_INHERITED = {
    "captured": "a captured request, which the live model answered",
    "live_release": "the request that the live model answered",
}


class SmokeTestFailed(Exception):
    """The model gave an error, a number that is not finite, or not the reply that was expected."""


class _Answer(NamedTuple):
    request: Request
    reply: bytes | None
    problem: str | None


_Ask = Callable[[int, Request], _Answer]
"""Takes a request with its number in `requests.json`."""


class Event(TypedDict):
    endpoint: str | None
    """Null if a transform job has sent the requests."""
    queue: NotRequired[str]
    """For an asynchronous endpoint: the folder in which to put its requests."""
    tests: NotRequired[list[Request]]
    folder: NotRequired[str]
    key: NotRequired[str | None]
    compare: NotRequired[bool]
    to_release: NotRequired[dict[str, Any]]
    """The input of a run that releases the model whatever is live."""
    failure: NotRequired[str]
    """Why that transform job may have left a request with no reply."""


def handler(event: Event, context: Any) -> dict[str, Any]:
    """With only `tests`, those go to the `endpoint`. With a `folder`, so does what `Find Requests` left there.

    Gives the release's `answers`.
    """
    with retried_by_the_machine():
        if "folder" not in event:
            if problem := _first_problem(_way_to_ask(event, context), event["tests"]):
                raise SmokeTestFailed(problem)
            return {"called": True}
        return _test(event, read_json(f"{event['folder']}requests.json"), context)


def _way_to_ask(event: Event, context: Any) -> _Ask:
    if not event["endpoint"]:
        return partial(_transformed, event)
    return partial(_invoke_async, event, context) if "queue" in event else partial(_invoke, event["endpoint"])


def _test(event: Event, found: Mapping[str, Any], context: Any) -> dict[str, Any]:
    source, required = found["source"], found["required"]
    ask = _way_to_ask(event, context)
    problem = _first_problem(ask, required, inherited=source in _INHERITED)
    if problem and source not in _INHERITED:
        raise SmokeTestFailed(problem)
    samples = list(enumerate(found["samples"], len(required)))
    tried = _try_samples(ask, samples, found["like"], context)
    sound = [(each.request, _quality(each)) for each in tried if not each.problem]
    best, answers = max(sound, key=lambda each: each[1].get("fit", 0), default=(None, {}))
    # A person who skips the comparison may mean the model to take other requests. It must still answer some.
    if problem and (event["compare"] or not best):
        advice = (
            f"If it is meant to take other requests, start a run with {json.dumps(event['to_release'])}."
            if best
            else "Correct its serving code. If it is meant to take other requests, give Serving a smoke_test."
        )
        raise SmokeTestFailed(f"It cannot answer {_INHERITED[source]}. {advice}{MODEL_HEADING} {problem}")
    if not best and (problem := _nan_from_numbers(tried)):
        raise SmokeTestFailed(problem)
    if event["compare"] and "earlier" in found and not (old := ask(0, found["earlier"])).problem:
        answers["earlier"] = on_earlier_rows(found["earlier"], old.reply or b"", best or {})
        answers["earlier"]["has_traffic"] = found["has_traffic"]
    answers = {"called": bool(best or required), "source": source or (best and "training_rows"), **answers}
    if not answers["called"]:
        return answers | {"problem": next((each.problem[:300] for each in tried if each.problem), None)}
    # Captured requests are the callers' data, and are not kept beyond their own folder.
    kept = [best, *_single_rows(ask, samples, best)] if best else []
    if kept := kept or [each | {"expect": None} for each in required if source != "captured"]:
        write_json(uri := f"{event['folder']}answered.json", kept, event["key"])
        answers |= {"request": uri, "form": _form_of(kept[0])}
    return answers


def _first_problem(ask: _Ask, requests: Sequence[Request], *, inherited: bool = False) -> str | None:
    for number, request in enumerate(requests):
        problem = ask(number, request).problem
        if problem and inherited and request["accept"]:  # A capture does not say what its caller accepted.
            problem = problem if ask(number, request | {"accept": None}).problem else None
        if problem:
            is_counted = len(requests) > 1 and not inherited
            return f"request {number + 1} of {len(requests)}: {problem}" if is_counted else problem
    return None


def _try_samples(
    ask: _Ask, samples: Sequence[tuple[int, Request]], like: object, context: Any
) -> list[_Answer]:
    """Up to the first form that the model answers. The live model's goes first, so that both are tried alike."""

    def group(sample: tuple[int, Request]) -> tuple[bool, object]:
        return _form_of(sample[1]) != like, sample[1].get("form")

    tried: list[_Answer] = []
    for _, of_a_form in groupby(sorted(samples, key=lambda each: group(each)[0]), key=group):
        for number, request in of_a_form:
            if context.get_remaining_time_in_millis() < _TIME_TO_SPARE_MS:
                return tried
            answer = ask(number, request)
            is_refused = answer.reply is None and "rows" in request
            tried.append(ask(number, request | {"accept": request["content_type"]}) if is_refused else answer)
        if any(not each.problem for each in tried):
            break
    return tried


def _single_rows(ask: _Ask, samples: Sequence[tuple[int, Request]], best: Request) -> Iterator[Request]:
    """Most callers send one row, which a model may take although it is tried with many."""
    for number, request in samples:
        is_alike = request.get("leaves_out") == best.get("leaves_out") and best.get("rows", 1) > 1
        if is_alike and request.get("form") in SINGLE_ROWS:
            single = request | {"accept": best["accept"]}
            if not ask(number, single).problem:
                yield single


def _form_of(request: Request) -> list[str | None]:
    return [request.get("form"), request.get("leaves_out")]


def _nan_from_numbers(tried: Sequence[_Answer]) -> str | None:
    """An error may only mean that the model takes other requests. NaN for a row of numbers cannot."""
    answer = next((each for each in tried if each.reply is not None and each.request.get("is_numeric")), None)
    said = "It was sent rows of its training data, and gave a number that is not finite."
    return f"{said}{MODEL_HEADING} {answer.problem}" if answer else None


def _quality(answer: _Answer) -> dict[str, Any]:
    return quality(answer.reply or b"", answer.request.get("rows", 0), answer.request.get("labels"))


def _new_id() -> str:
    """By this, a quality check and whoever reads an endpoint's replies can tell a test from a caller's request."""
    return f"pipelines-smoke-test-{uuid.uuid4()}"


def _invoke(endpoint: str, number: int, request: Request) -> _Answer:
    try:
        reply = client("sagemaker-runtime").invoke_endpoint(
            EndpointName=endpoint,
            ContentType=request["content_type"],
            Body=base64.b64decode(request["body"]),
            InferenceId=_new_id(),
            **({"Accept": request["accept"]} if request["accept"] else {}),
        )
    except ClientError as error:
        if error.response["Error"]["Code"] != "ModelError":
            raise
        return _Answer(request, None, str(error.response["Error"]["Message"])[:2000])
    return _checked(request, reply["Body"].read())


def _invoke_async(event: Event, context: Any, number: int, request: Request) -> _Answer:
    """A reply may take longer than a function lives. The state then calls it again, and it goes on waiting."""
    name = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:16]
    body, sent, s3 = f"{event['queue']}{name}", f"{event['queue']}{name}.sent.json", client("s3")
    if not (places := read_json_or_none(sent)):
        write(body, base64.b64decode(request["body"]), event["key"])
        places = async_requests.send(
            client("sagemaker-runtime"),
            str(event["endpoint"]),
            body,
            request["content_type"],
            request["accept"],
            InferenceId=_new_id(),
        )
        write_json(sent, places, event["key"])
    pauses = async_requests.pauses()
    # With less time left, the requests after this one would be left out.
    while context.get_remaining_time_in_millis() > _TIME_TO_SPARE_MS + 30_000:
        try:
            if (reply := async_requests.reply_to(s3, places)) is not None:
                return _checked(request, reply)
        except async_requests.RequestFailed as error:
            return _Answer(request, None, str(error))
        sleep(next(pauses))
    raise ServiceBusy(f"There is still no reply in {places['OutputLocation']}.")


def _transformed(event: Event, number: int, request: Request) -> _Answer:
    """A transform job writes nothing for a file that the model refuses, and goes on with the others."""
    try:
        return _checked(request, read(f"{event['folder']}replies/{number}.out"))
    except client("s3").exceptions.NoSuchKey:
        return _Answer(request, None, event["failure"])


def _checked(request: Request, reply: bytes) -> _Answer:
    text, problem = reply.decode(errors="replace"), None
    if has_non_finite(reply):
        problem = f"a number is not finite in the reply {text[:200]!r}"
    elif request["expect"] is not None and not re.search(request["expect"], text):
        problem = f"the reply {text[:500]!r} does not match {request['expect']!r}"
    return _Answer(request, reply, problem)
