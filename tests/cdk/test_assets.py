import os
import subprocess
import sys
import tarfile
import zipfile

import aws_cdk as cdk
import pytest

from pipelines import InvalidTemplate, TrainingJob
from pipelines.cdk import Pipeline
from pipelines.cdk.definition import values_of
from tests.cdk.synth import IMAGE, Synthesized, new_stack, plain
from tests.support.runs import retraining

DATA = {"a.csv": "1", "no-extension": "2", "day=1/é b.tar.gz": "3", "_SUCCESS": ""}


@pytest.fixture
def project(tmp_path):
    files = {f"data/{name}": text for name, text in DATA.items()}
    for name, text in (files | {"src/train.py": "import lib", "src/lib/__init__.py": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def synthesized(project, scope=None, **options):
    job = TrainingJob.from_script("train.py", source_dir=project / "src", image=IMAGE)
    stack = new_stack(app=scope, **options)
    Pipeline(stack, "Digits", template=plain(job, inputs={"train": project / "data"}))
    return Synthesized(stack)


def addresses(made):
    prepare = made.definition()["States"]["Prepare"]
    return next(values_of(prepare, "sagemaker_submit_directory")).strip('"'), next(
        values_of(prepare, "S3Uri")
    )


@pytest.mark.slow
@pytest.mark.parametrize("where", ["app", "stage", "prefixed bucket"])
def test_code_is_an_archive_and_data_is_laid_out_as_a_channel(project, where):
    prefixed = (
        {"synthesizer": cdk.DefaultStackSynthesizer(bucket_prefix="team/")} if "prefix" in where else {}
    )
    made = synthesized(project, cdk.Stage(cdk.App(), "Prod") if where == "stage" else None, **prefixed)
    (code, data), assets = addresses(made), made.assets()
    with tarfile.open(assets[code], "r:gz") as archive:
        assert archive.getnames() == ["lib/__init__.py", "train.py"]
    assert {
        uri.removeprefix(data): path.read_text() for uri, path in assets.items() if uri.startswith(data)
    } == DATA
    for uri in (code, f"{data}a.csv"):
        assert made.allows("Digits/TrainingRole", "s3:GetObject", uri.replace("s3://", "arn:aws:s3:::"))


def test_cdk_gc_can_tell_that_the_uploads_are_in_use(project):
    """It keeps an object if a stack's template holds its key up to the first dot."""
    made = synthesized(project)
    keys = [uri.split("/", 3)[3] for uri in made.assets() if "/pipelines/digits/" in uri]
    assert len(keys) == len(DATA) + 1
    assert all(key.split(".")[0] in made.file.read_text() for key in keys)


@pytest.mark.slow
def test_addresses_follow_contents_alone(project):
    first = synthesized(project)
    for path in project.rglob("*"):
        os.utime(path, (1, 1))
    (project / "src" / "__pycache__").mkdir()
    (project / "src" / "__pycache__" / "train.pyc").write_text("noise")
    again = synthesized(project)
    assert again.file.read_bytes() == first.file.read_bytes()
    assert {u: p.read_bytes() for u, p in again.assets().items()} == {
        u: p.read_bytes() for u, p in first.assets().items()
    }

    (project / "data" / "a.csv").write_text("changed")
    code, data = addresses(synthesized(project))
    assert code == addresses(first)[0]
    assert data != addresses(first)[1]


def test_a_file_name_that_cdk_would_rewrite_is_refused(project):
    (project / "data" / "${AWS::Region}.csv").write_text("1")
    with pytest.raises(InvalidTemplate, match=r"AWS::Region.*Rename it"):
        synthesized(project)


def test_very_many_files_get_a_warning(project, monkeypatch):
    monkeypatch.setattr("pipelines.cdk.assets._MANY_FILES", 3)
    (warning,) = synthesized(project).warnings
    assert "has 4 files" in warning


@pytest.mark.slow
def test_the_function_archive_is_small_and_needs_only_boto3(tmp_path):
    Pipeline(stack := new_stack(), "Digits", template=retraining(deploy=True))
    made = Synthesized(stack)
    (path,) = [path for uri, path in made.assets().items() if uri.endswith(".zip")]
    assert path.stat().st_size < 250_000
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        assert archive.read("pipelines/__init__.py") == b""
        archive.extractall(tmp_path)
    assert {name.split("/")[1] for name in names} == {
        "__init__.py",
        "constants.py",
        "errors.py",
        "migrations.py",
        "resource_kinds.py",
        "functions",
        "rules",
    }

    modules = [name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in names]
    program = (
        "import sys, boto3; before = set(sys.modules)\n"
        f"import {', '.join(modules)}\n"
        "new = {name.split('.')[0] for name in set(sys.modules) - before} - set(sys.stdlib_module_names)\n"
        "print(*sorted(new - {'boto3', 'botocore', 's3transfer'}), pipelines.__file__)"
    )
    found = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert found.stdout.split() == ["pipelines", str(tmp_path / "pipelines" / "__init__.py")], found.stderr
