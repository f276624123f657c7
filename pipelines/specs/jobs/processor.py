"""Turns one of the SDK's processors into a CreateProcessingJob request, by letting a copy of it write its own."""

import copy
import inspect
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.uploads import Code, CodeFolder
from pipelines.specs.jobs.channels import data_uri
from pipelines.specs.jobs.offline import OUTPUT_MARK, offline_session, scratch_folder, unmark
from pipelines.specs.jobs.sagemaker_sdk import is_instance

_KNOWN_RUNS = ("Processor.run", "ScriptProcessor.run", "FrameworkProcessor.run")
_JOB = "job"
_SOURCE = f"{OUTPUT_MARK}/{_JOB}/source/"
_ARCHIVE = "sourcedir.tar.gz"


def run_arguments(processor: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Every argument of the processor's `run()`, with its default where it was not given."""
    kind = type(processor).__name__
    if not is_instance(processor, "Processor"):
        raise InvalidTemplate(
            f"processor is {processor!r}. Give a Processor, ScriptProcessor, SKLearnProcessor or FrameworkProcessor."
        )
    if type(processor).run.__qualname__ not in _KNOWN_RUNS:
        raise InvalidTemplate(
            f"{kind} has a run() of its own, which may call AWS. Describe the job with ProcessingJob(request)."
        )
    if processor.sagemaker_session.local_mode is True:
        raise InvalidTemplate(
            f"instance_type is {processor.instance_type!r}, the SDK's Docker mode. Give the type to use on "
            "AWS, such as ml.m5.large: LocalCloud runs it on this computer all the same."
        )
    if given.get("git_config"):
        raise InvalidTemplate("git_config is not supported. Clone the repository and give it as source_dir.")
    signature = inspect.signature(processor.run)
    try:
        bound = signature.bind(**given)
    except TypeError as error:
        raise InvalidTemplate(
            f"{kind}.run(): {error}. It takes: {', '.join(signature.parameters)}."
        ) from None
    bound.apply_defaults()
    return {name: str(each) if isinstance(each, Path) else each for name, each in bound.arguments.items()}


def request_of(processor: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """What `run(**arguments)` would send. An output that the SDK would put in its default bucket has no `S3Uri`."""
    try:
        return _Capture(processor).request(copy.deepcopy(arguments) | {"job_name": _JOB})
    except InvalidTemplate:
        raise
    except (TypeError, ValueError, RuntimeError, OSError) as error:
        raise InvalidTemplate(f"The {type(processor).__name__} cannot start a job: {error}") from error


class _Sent(Exception):
    """Carries the request out of the SDK, before that looks for the job."""


class _Capture:
    """A copy of a processor whose uploads become placeholders."""

    def __init__(self, processor: Any) -> None:
        self._marks: dict[str, str] = {}
        self._code: Code | None = None
        self._folder = Path(tempfile.mkdtemp(dir=scratch_folder()))
        session = offline_session(processor.sagemaker_session)
        session.upload_string_as_file_body, session._intercept_create_request = self._write, self._send
        self._clone = clone = copy.copy(processor)
        clone.sagemaker_session, clone.code_location, clone.tags = session, None, copy.deepcopy(clone.tags)
        clone._upload_code = lambda path, *_: self._mark(CodeFolder("code", path))
        clone._upload_payload, clone._package_code = self._pack_in_version_2, self._pack_in_version_3

    def request(self, arguments: dict[str, Any]) -> dict[str, Any]:
        for number, each in enumerate(arguments["inputs"] or (), start=1):
            if source := getattr(each, "s3_input", None):
                source.s3_uri = self._mark(data_uri(each.input_name or f"input-{number}", source.s3_uri))
        try:
            self._run(arguments)
        except _Sent as sent:
            request = {key: value for key, value in sent.args[0].items() if value is not None}
        for each in request.get("ProcessingOutputConfig", {}).get("Outputs", ()):
            if each.get("S3Output", {}).get("S3Uri", "").startswith(OUTPUT_MARK):
                del each["S3Output"]["S3Uri"]
        if self._code:  # Version 3 gives the job the archive and its helpers as one folder.
            self._marks[_SOURCE] = _FolderWithArchive.of(self._folder, self._code)
        return dict(unmark(request, self._marks), RoleArn=self._clone.role)

    def _run(self, arguments: dict[str, Any]) -> None:
        """The steps of `run()`. Calling it would send telemetry."""
        clone = self._clone
        if is_instance(clone, "FrameworkProcessor"):
            packed = _call(clone._pack_and_upload_code, arguments)
            arguments = arguments | {"code": packed[0], "inputs": packed[1]}
        inputs, outputs = _call(clone._normalize_args, arguments)
        if hasattr(clone, "_start_new"):
            clone._start_new(inputs, outputs, arguments["experiment_config"])
        else:
            from sagemaker.processing import ProcessingJob

            ProcessingJob.start_new(clone, inputs, outputs, arguments["experiment_config"])

    def _mark(self, meaning: str) -> str:
        mark = f"s3://pipelines-upload-5d41402a/{len(self._marks)}/"
        self._marks[mark] = meaning
        return mark

    def _pack_in_version_2(self, script: str, source_dir: str | None, dependencies: Any, *_: object) -> Any:
        archive = _SOURCE + _ARCHIVE
        if source_dir and source_dir.lower().startswith("s3://"):
            self._marks[archive] = source_dir
        else:
            self._marks[archive] = code = Code(script, source_dir, dependencies or ())
            script = code.program
        return SimpleNamespace(
            _hyperparameters={"sagemaker_submit_directory": archive},
            uploaded_code=SimpleNamespace(s3_prefix=archive, script_name=script),
        )

    def _pack_in_version_3(
        self, entry_point: str, source_dir: str | None, dependencies: Any = None, **more: Any
    ) -> str:
        if source_dir and source_dir.lower().startswith("s3://"):
            pack = type(self._clone)._package_code
            return str(pack(self._clone, entry_point, source_dir, dependencies=dependencies, **more))
        script = entry_point if source_dir else Path(entry_point).absolute()
        self._code = Code(script, source_dir or Path(script).parent, dependencies or ())
        return _SOURCE + _ARCHIVE

    def _write(self, body: str, bucket: str, key: str, **_: object) -> str:
        """A script that the SDK generates."""
        (path := self._folder / key.rpartition("/")[2]).write_text(body, encoding="utf-8", newline="\n")
        self._marks[uri := f"s3://{bucket}/{key}"] = CodeFolder(path.stem, path)
        return uri

    def _send(self, request: dict[str, Any], *_: object) -> None:
        raise _Sent(request)


class _FolderWithArchive(CodeFolder):
    """The archive is packed each time that the folder is read, so that an edit to the code is deployed."""

    _code: Code | None = None

    @classmethod
    def of(cls, folder: Path, code: Code) -> "_FolderWithArchive":
        self = cls("code", folder)
        self._code = code
        return self

    def files(self) -> Iterator[tuple[str, Path]]:
        if self._code:
            self._code.pack(self.path / _ARCHIVE)
        return super().files()


def _call(method: Any, arguments: dict[str, Any]) -> Any:
    """With those of the arguments that it takes, which differ between the SDK's versions."""
    wanted = inspect.signature(method).parameters
    return method(**{name: value for name, value in arguments.items() if name in wanted})
