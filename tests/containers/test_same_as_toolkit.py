"""What we give a script, beside what the real `sagemaker-training` toolkit gives it for the same config files."""

import json
import subprocess
import sys

import pytest

from pipelines import InvalidTemplate, TrainingJob
from pipelines.specs.jobs.hyperparameters import for_distribution
from tests.containers.sagemaker_calls import channel

pytestmark = pytest.mark.slow

TOOLKIT = "sagemaker-training==5.1.4"
PYTORCH_TOOLKIT = "sagemaker-pytorch-training==3.0.0"
REPORT = """
    import json, os, pathlib, sys
    configs = {p.name: p.read_text() for p in pathlib.Path(os.environ["SM_INPUT_CONFIG_DIR"]).iterdir()}
    seen = {"argv": sys.argv[1:], "env": {k: v for k, v in os.environ.items() if k.startswith("SM_")}}
    seen["ranks"] = {k: os.environ.get(k) for k in ("WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_RANK")}
    pathlib.Path(os.environ["SM_MODEL_DIR"], os.environ["SM_CURRENT_HOST"]).write_text(json.dumps([seen, configs]))
"""
ASK_THE_TOOLKIT = """
import json
from sagemaker_training import environment
found = environment.Environment()
print(json.dumps({"argv": found.to_cmd_args(), "env": found.to_env_vars()}))
"""
# torchrun is a stand-in that says how it was called, and the hosts' names are not looked up.
START_TORCHRUN = """
from sagemaker_pytorch_container import training
training._dns_lookup = training.entry_point._wait_hostname_resolution = lambda *_: None
training.main()
"""
TORCHRUN = """#!{python}
import json, os, sys
print(json.dumps([sys.argv[1:], dict(os.environ)]), file=open(os.environ["SAGEMAKER_BASE_DIR"] + "/call.json", "w"))
"""
HYPERPARAMETERS = {
    "rate": 0.1,
    "tiny": 1e-7,
    "n": 3,
    "flag": True,
    "none": None,
    "version": "1.10",
    "batch-size": 8,
    "text": "a b; $(c) é",
    "map": {"y": 1, "x": 2},
    "list": [1, "a"],
    "sagemaker_own": 1,
}


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory):
    """Apart, because it pins protobuf and needs a C compiler."""
    subprocess.run([sys.executable, "-m", "venv", folder := tmp_path_factory.mktemp("toolkit")], check=True)
    subprocess.run(
        [folder / "bin/pip", "install", "--quiet", "--no-compile", TOOLKIT, PYTORCH_TOOLKIT], check=True
    )
    return folder / "bin/python"


def host_with(configs, base, job):
    """Lays out a host for the real toolkit, and gives its environment."""
    (folder := base / "input/config").mkdir(parents=True)
    for name, content in configs.items():
        (folder / name).write_text(content)
    offline = {"AWS_EC2_METADATA_DISABLED": "true"}
    return offline | {"SAGEMAKER_BASE_DIR": str(base), "TRAINING_JOB_NAME": job["TrainingJobName"]}


def test_arguments_and_variables_are_the_toolkits(aws, toolkit, tmp_path):
    data = [channel(name, aws.put({"a": "1"}), ContentType="text/csv") for name in ("train", "held-out")]
    job = aws.train(REPORT, hyperparameters=HYPERPARAMETERS, InputDataConfig=data, hosts=2)
    reports = aws.model_of(job)
    assert len(reports) == 2
    for host, text in reports.items():
        ours, configs = json.loads(text)
        env = host_with(configs, tmp_path / host, job)
        printed = subprocess.check_output([toolkit, "-c", ASK_THE_TOOLKIT], env=env, text=True)

        base = ours["env"]["SM_MODEL_DIR"].removesuffix("/model")
        theirs = json.loads(printed.splitlines()[-1].replace(str(tmp_path / host), base))
        assert ours["argv"] == theirs["argv"]
        assert json.loads(ours["env"].pop("SM_TRAINING_ENV")) == json.loads(
            theirs["env"].pop("SM_TRAINING_ENV")
        )
        assert ours["env"] == theirs["env"]


def test_each_host_gets_the_rank_and_the_arguments_that_the_toolkit_gives_torchrun(aws, toolkit, tmp_path):
    switches = for_distribution("torchrun", "pytorch", "ml.m5.large")
    values = {"rate": 0.1} | {name: json.loads(value) for name, value in switches.items()}
    job = aws.train(REPORT, hyperparameters=values, hosts=2)
    (torchrun := tmp_path / "torchrun").write_text(TORCHRUN.format(python=sys.executable))
    torchrun.chmod(0o755)
    reports = aws.model_of(job)
    assert len(reports) == 2
    for host, text in reports.items():
        ours, configs = json.loads(text)
        env = host_with(configs, base := tmp_path / host, job) | {"PATH": f"{tmp_path}:/usr/bin:/bin"}
        (base / "code").mkdir()
        (base / "code/train.py").touch()
        subprocess.run([toolkit, "-c", START_TORCHRUN], env=env, check=True)

        words, variables = json.loads((base / "call.json").read_text())
        script = words.index("train.py")
        options = dict(zip(words[:script:2], words[1:script:2], strict=True))
        theirs = [options[each] for each in ("--nnodes", "--nproc_per_node", "--node_rank")]
        assert (list(ours["ranks"].values()), ours["argv"]) == (theirs, words[script + 1 :])
        assert ours["env"].keys() <= variables.keys()
        for name in ("SM_DISTRIBUTION_INSTANCE_GROUPS", "SM_FRAMEWORK_PARAMS", "SM_HOSTS", "SM_HPS"):
            assert ours["env"][name] == variables[name]

    # Code with a setup.py is refused by all three.
    (base / "code/setup.py").touch()
    no_install = "from sagemaker_training import entry_point; entry_point.install = lambda **_: None"
    refusal = subprocess.run(
        [toolkit, "-c", no_install + START_TORCHRUN], env=env, capture_output=True, text=True
    )
    assert "packages are not supported for torch_distributed" in refusal.stderr
    assert "setup.py" in aws.train("", files={"setup.py": ""}, hyperparameters=values)["FailureReason"]
    with pytest.raises(InvalidTemplate, match=r"setup\.py"):
        TrainingJob.from_script("train.py", source_dir=base / "code", image="mine", distribution="torchrun")
