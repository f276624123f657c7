"""Code, local data and our handlers, as assets that the CDK command line publishes."""

import hashlib
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import aws_cdk as cdk
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from pipelines.errors import InvalidTemplate, TargetError
from pipelines.files import atomically
from pipelines.specs.aws.uploads import Code, Upload
from pipelines.specs.aws.user_code import IN_THE_ARCHIVE, UserCode

_PACKAGE = Path(__file__).parent.parent
_MANY_FILES = 500


class Uploads:
    """One pipeline's uploads, under a folder of their own in the bootstrap bucket.

    A folder asset arrives as a zip, which SageMaker does not unpack, and a file asset loses its name. So each
    file is registered under the key that it must have. No function has to run during a deployment.
    """

    def __init__(self, scope: Construct, pipeline_name: str) -> None:
        self._scope, self._folder = scope, f"pipelines/{pipeline_name}/"
        self._addresses: dict[str, str] = {}
        self.folder_uri: str | None = None
        """Holds the uploads of this deployment and of earlier ones. None until there is an upload."""

    def address(self, upload: Upload) -> str:
        digest = upload.digest()
        # `cdk gc` keeps an object if a template names its key up to the first dot, hence ".files".
        key = f"code/{digest}/sourcedir.tar.gz" if isinstance(upload, Code) else f"data/{digest}.files/"
        if key not in self._addresses:
            if isinstance(upload, Code):
                self._add_code(upload, digest, key)
            else:
                self._add_data(upload, digest, key)
            self._addresses[key] = f"{self.folder_uri}{key}"
        return self._addresses[key]

    @cached_property
    def _synthesizer(self) -> cdk.IStackSynthesizer:
        """Where a stack was given a synthesizer, Python sees the original and not the copy that is in use.

        A nested stack's synthesizer hands assets to that copy, and goes on doing so outside the tree.
        """
        synthesizer = cdk.NestedStack(Construct(self._scope, "Passing"), "Stack").synthesizer
        self._scope.node.try_remove_child("Passing")
        return synthesizer

    def _add_code(self, code: Code, digest: str, key: str) -> None:
        folder = asset_folder(self._scope) / f"asset.{digest}-code"
        if not folder.exists():
            with _whole_or_absent(folder) as partial:
                code.pack(partial / "archive")
        self._register(folder / "archive", key, f"code of {code.program}")

    def _add_data(self, data: Upload, digest: str, prefix: str) -> None:
        files, folder = list(data.files()), asset_folder(self._scope) / f"asset.{digest}-data"
        if len(files) > _MANY_FILES:
            cdk.Annotations.of(self._scope).add_warning_v2(
                "pipelines:manyFiles",
                f"{data} has {len(files)} files, and every `cdk deploy` checks them one by one. "
                "Copy them with `aws s3 sync`, and give the channel their s3:// URI.",
            )
        if not folder.exists():
            with _whole_or_absent(folder) as partial:
                for number, (_, path) in enumerate(files):
                    shutil.copyfile(path, partial / str(number))
        for number, (name, _) in enumerate(files):
            self._register(folder / str(number), prefix + name, name)

    def _register(self, path: Path, key: str, label: str) -> None:
        """`path` has no extension, which CDK would append to the key."""
        if "${" in key:
            raise InvalidTemplate(
                f"CDK would take part of the file name {label!r} for a variable. Rename it."
            )
        location = self._synthesizer.add_file_asset(
            source_hash=self._folder + key,
            file_name=os.path.relpath(path, _stage(self._scope).outdir),
            packaging=cdk.FileAssetPackaging.FILE,
            display_name=f"{self._scope.node.id}: {label}",
        )
        if not location.object_key.endswith(self._folder + key):
            raise TargetError(
                f"The stack's synthesizer would not keep the name of {label}. "
                "Use DefaultStackSynthesizer, or give the template code and data that are in S3 already."
            )
        self.folder_uri = self.folder_uri or f"s3://{location.bucket_name}/{location.object_key[: -len(key)]}"


def handler_code(scope: Construct, user_code: UserCode) -> lambda_.Code:
    """A function's archive: all our handlers, and the user's own code. Its `pipelines/__init__.py` is empty."""
    patterns = [form.format(name) for name in IN_THE_ARCHIVE for form in ("{}.py", "{}/**/*.py")]
    sources = [path for pattern in patterns for path in _PACKAGE.glob(pattern)]
    files = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in sources}
    files |= {f"{module}.py": source.encode() for module, source in user_code.items()}
    entries = sorted({**files, "pipelines/__init__.py": b""}.items())
    # Of the sources and not of the archive, whose bytes depend on the version of zlib.
    digest = hashlib.sha256(repr(entries).encode()).hexdigest()
    folder = asset_folder(scope) / f"handlers.{digest}"
    if not folder.exists():
        with _whole_or_absent(folder) as partial, zipfile.ZipFile(partial / "handlers.zip", "w") as archive:
            for name, content in entries:
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return lambda_.Code.from_asset(str(folder / "handlers.zip"), asset_hash=digest, display_name="Handlers")


def _stage(scope: Construct) -> cdk.Stage:
    stage = cdk.Stage.of(scope)
    assert stage is not None, "every stack is in an app, which is a stage"
    return stage


def asset_folder(scope: Construct) -> Path:
    return Path(_stage(scope).asset_outdir).resolve()


@contextmanager
def _whole_or_absent(folder: Path) -> Iterator[Path]:
    """A later synthesis trusts a folder that exists, so an interrupted one must leave none."""
    with atomically(folder) as partial:
        partial.mkdir()
        yield partial
