"""One call of a function, as a step: in a processing job, or in a Lambda function."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.errors import InvalidTemplate
from pipelines.graph.calls import CAUSE, FUNCTION_ERROR, PAYLOAD
from pipelines.graph.compile import ERROR
from pipelines.graph.recorded import recorded
from pipelines.graph.records import amend_record, output_of
from pipelines.graph.s3_uris import bucket_and_key
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.user_code import Bundle
from pipelines.specs.jobs.channels import data_uri
from pipelines.specs.jobs.images import HelperImage
from pipelines.specs.jobs.processing_job import MOST_INPUTS, ProcessingJob
from pipelines.specs.jobs.references import Field, Output, Reference, references_in, restored
from pipelines.specs.jobs.training_job import image_and_traits
from pipelines.specs.node import names_needed
from pipelines.steps.function import shipping
from pipelines.steps.function.annotations import Signature, Travel, fits
from pipelines.steps.function.runner import SUMMARY, VALUES
from pipelines.steps.process import run_processing_job
from pipelines.steps.sagemaker.access import to_read
from pipelines.steps.stage import Builder, Step, as_references

# A job has at most 100 arguments of 256 characters.
_PIECE, _LONGEST_SETTINGS = 250, 25_000
_IN_PIECES = """($text := <<text>>;
    [$map([0..$floor(($length($text) - 1) / <<piece>>)],
      function($n) { $substring($text, $n * <<piece>>, <<piece>>) })])"""
_NOUNS = {"folder": "a folder", "table": "a table", "model": "a model", "value": "a JSON value"}


class _FunctionStep(Step):
    _bundle: Bundle

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Signature,
        arguments: Mapping[str, Any],
        name: str | None,
        after: Any,
    ) -> None:
        default = re.sub(r"\W", "", function.__name__, flags=re.ASCII).strip("_")[:30] or "step"
        super().__init__(default if name is None else name, after=after)
        self.has_default_name = name is None
        self._function, self._signature, self.outputs = function, signature, list(signature.outputs)
        self.is_predicate = [*signature.types.values()] == [bool]
        self._arguments = {key: self._argument(key, as_references(each)) for key, each in arguments.items()}
        if (size := len(json.dumps(self._arguments))) > _LONGEST_SETTINGS - 1000:
            raise InvalidTemplate(
                f"The arguments of {self.name} take {size:,} bytes, and {_LONGEST_SETTINGS - 1000:,} can travel. Put "
                "them in a file, and take a Path."
            )

    def _reference_to(self, name: str) -> Output:
        if (kind := self._signature.outputs[name]) != "value":
            return Output(self, name, kind)
        value = Output(self, name, kind, ("value",) if self._signature.form == "one" else ("value", name))
        value.type = self._signature.types[name]
        return value

    @property
    def references(self) -> list[Reference]:
        return list(references_in(self._arguments))

    def _argument(self, key: str, given: Any) -> dict[str, Any]:
        """What the runner is told of it."""
        what, travel = f"The argument {key} of {self.name}", self._signature.parameters[key]
        given = restored(given) if isinstance(given, str) else given
        if travel.kind != "value" and given is not None:
            return _data_argument(what, key, travel, given)
        if isinstance(given, Reference) and given.kind not in (None, "value") and travel.type is not str:
            raise InvalidTemplate(
                f"{what} is a JSON value, and {given!r} is {_NOUNS[given.kind]}. Take a Path."
            )
        try:
            is_same = json.loads(json.dumps(given, allow_nan=False)) == given
        except (TypeError, ValueError):
            is_same = False
        if not is_same:
            raise InvalidTemplate(
                f"{what} is {given!r:.100}, which cannot travel as JSON. Make it in the function, or put it in a file "
                "and take a Path."
            )
        if not fits(given.type if isinstance(given, Reference) else type(given), travel.type):
            raise InvalidTemplate(
                f"{what} is annotated as {travel.type.__name__}, and is given {given!r:.100}."
            )
        return {"kind": "value", "value": given, "type": getattr(travel.type, "__name__", None)}

    def _settings(self, flow: Builder, arguments: Mapping[str, Any]) -> Expr:
        settings = {
            "module": self._bundle.module,
            "function": self._function.__name__,
            "arguments": arguments,
            "outputs": self._signature.outputs,
            "form": self._signature.form,
            "room": flow.values.room,
        }
        return flow.values.in_json(json.dumps(settings))

    def __repr__(self) -> str:
        return f"{self.name}(...)"


def _data_argument(what: str, key: str, travel: Travel, given: Any) -> dict[str, Any]:
    if travel.is_list:
        sources = given if isinstance(given, list) else [given]
        if not all(isinstance(each, Output) for each in sources) or not (
            isinstance(given, list) or given.step.body
        ):
            raise InvalidTemplate(f"{what} is a list of data. Give a list of steps' outputs, or a ForEach.")
        kinds = {each.step.kind_of_results if each.step.body else each.kind for each in sources}
    elif isinstance(given, str | os.PathLike):
        given = data_uri(key, given)
        kinds = {given.kind if isinstance(given, Output) and given.kind != "value" else None}
    else:
        raise InvalidTemplate(
            f"{what} is a {type(given).__name__}, which cannot travel. Give its path, its S3 URI or a step's output."
        )
    if kinds & ({"value", "model"} if travel.kind == "table" else {"value"}):
        raise InvalidTemplate(f"{what} is {_NOUNS[travel.kind]}, and {given!r} is not.")
    return {
        "kind": "model" if "model" in kinds else travel.kind,
        "addresses" if travel.is_list else "source": given,
    }


class FunctionInLambda(_FunctionStep):
    def __init__(
        self,
        function: Callable[..., Any],
        signature: Signature,
        arguments: Mapping[str, Any],
        *,
        name: str | None = None,
        after: Any = (),
        max_run: int = 60,
        statements: Sequence[Statement] = (),
    ) -> None:
        kinds = {**{key: each.kind for key, each in signature.parameters.items()}, **signature.outputs}
        if data := [key for key, kind in kinds.items() if kind != "value"]:
            raise InvalidTemplate(
                f"{function.__name__} runs in Lambda, which is for JSON values, and its {data[0]} is "
                f'{_NOUNS[kinds[data[0]]]}. Leave out runs_on="lambda", or take its S3 URI as a str.'
            )
        super().__init__(function, signature, arguments, name, after)
        self._bundle, handler = shipping.for_lambda(function)
        title = re.sub("[^A-Za-z0-9]", "", self.name.title())
        self._lambda = Function(
            handler,
            timeout_seconds=max_run,
            statements=statements,
            name=f"{title}Step",
            user_code=self._bundle.code,
        )

    def add_with_record(self, flow: Builder) -> None:
        settings = self._settings(flow, self._arguments)
        with recorded(flow, self.name, names_needed(self), settings=settings):
            payload = {"settings": settings, "lines": shipping.lines_of(self._bundle)}
            kept = amend_record(self.name, value=PAYLOAD.get("value")) if self.outputs else None
            call = flow.invoke("Call", self._lambda, payload, kept)
            call.on_any_error(flow.fail(ERROR, f"The step {self.name} failed: ", FUNCTION_ERROR))
        flow.sizes.reserve(flow.values.room * bool(self.outputs))
        flow.sizes.events += 15


class FunctionInJob(_FunctionStep):
    def __init__(
        self,
        function: Callable[..., Any],
        signature: Signature,
        arguments: Mapping[str, Any],
        *,
        name: str | None = None,
        after: Any = (),
        requirements: Sequence[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(function, signature, arguments, name, after)
        framework, version, image = (options.pop(key, None) for key in ("framework", "version", "image"))
        instance_type = options.get("instance_type", "ml.m5.large")
        image = (
            image_and_traits(framework, version, image, instance_type)[0]
            if framework or version or image
            else HelperImage()
        )
        self._bundle, code = shipping.for_job(function, image, requirements)
        self._told, inputs = self._with_inputs()
        outputs = dict.fromkeys(VALUES if kind == "value" else key for key, kind in signature.outputs.items())
        self._job = ProcessingJob.from_script(
            code, name=self.name, inputs=inputs, outputs=list(outputs), image=image, **options
        )
        self.code = self._job.code

    @property
    def references(self) -> list[Reference]:
        return [*super().references, *self._job.references]

    @property
    def values_read(self) -> list[Reference]:
        return [*references_in(self._told), *self._job.references]

    @property
    def data(self) -> Mapping[str, str]:
        return self._job.inputs

    def add_with_record(self, flow: Builder) -> None:
        settings = self._settings(flow, self._told)
        with flow.within(state_prefix="", variable_prefix=""):
            run_processing_job(
                flow,
                f"Process {self.name}",
                self._job,
                {},
                step=self.name,
                of=self,
                is_reusable=True,
                arguments=Expr(_IN_PIECES, text=settings, piece=_PIECE),
                # A change elsewhere in the user's file moves the lines, and must not make the step run again.
                unkeyed_environment=shipping.as_variables(shipping.lines_of(self._bundle)),
            )
        if VALUES in self._job.outputs:
            self._read_value(flow)

    def _with_inputs(self) -> tuple[dict[str, Any], dict[str, str]]:
        """What the runner is told, and the job's inputs. JSON from another job comes whole, as an input too."""
        told, inputs = {}, {}
        is_data = {key: "source" in each for key, each in self._arguments.items()}
        for key, each in sorted(self._arguments.items(), key=lambda item: not is_data[item[0]]):
            name = re.sub("^(_|code$|entrypoint$)", r"in-\1", re.sub(r"\W", "", key, flags=re.ASCII) or "in")[
                :30
            ]
            value: Any = each.get("value")
            keys: list[str | int] = []
            while isinstance(value, Field):
                keys.insert(0, value.key)
                value = value.of
            is_stored = (
                isinstance(value, Output) and isinstance(value.step, FunctionInJob) and value.kind == "value"
            )
            if is_data[key]:
                inputs[name], told[key] = each["source"], {"kind": each["kind"], "input": name}
            elif is_stored and len(inputs) < MOST_INPUTS - 1:
                folder = Output(value.step, f"{VALUES} folder", "folder", ("outputs", VALUES))
                inputs[name] = f"{folder}{value.name}.value.json"
                told[key] = {"kind": "value", "input": name, "keys": keys, "type": each["type"]}
            else:
                told[key] = each
        return told, inputs

    def _read_value(self, flow: Builder) -> None:
        bucket, folder = bucket_and_key(output_of(self.name, VALUES))
        summary = Expr("$parse($states.result.Body)")
        reading, *more = to_read(flow, flow.defaults.output_path)
        read = flow.call(
            "Read Value",
            "s3:getObject",
            {"Bucket": bucket, "Key": Expr("<<folder>> & <<file>>", folder=folder, file=SUMMARY)},
            on=reading.resources,
            also=more,
            assign=amend_record(self.name, value=summary.get("value"), cut=summary.get("cut")),
        )
        unread = flow.fail(ERROR, f"The result of {self.name} could not be read: ", CAUSE)
        read.on_any_error(unread.assigning(amend_record(self.name, key=None)))
        flow.sizes.reserve(flow.values.room)
        flow.sizes.events += 5
