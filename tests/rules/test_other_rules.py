import json

import pytest

from pipelines.errors import InvalidTemplate
from pipelines.rules import (
    DiskFull,
    ExplodingLoss,
    LargerInstance,
    LargerVolume,
    LogPattern,
    LossNotDecreasing,
    LowGpuUtilization,
    OutOfMemory,
    Overfit,
    Rule,
    Scale,
    SearchRate,
    Set,
    Stalled,
    Threshold,
    VanishingGradient,
    replay,
)
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.job_facts import JobFacts

CUDA = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.87 GiB"


def finding(rule, lines=(), **facts):
    evaluator = Evaluator([rule])
    return evaluator.read("algo-1", lines) or evaluator.check(JobFacts(**facts))


@pytest.mark.parametrize(
    ("words", "resource"),
    [
        (CUDA, "gpu_memory"),
        (
            f"[rank3]: {CUDA}. If reserved memory is large try setting this to avoid fragmentation.",
            "gpu_memory",
        ),
        ("RuntimeError: CUDA out of memory. Try reducing the batch size.", "gpu_memory"),
        ("RuntimeError: Caught RuntimeError in replica 0 on device 0.\n" + CUDA, "gpu_memory"),
        ("ResourceExhaustedError: OOM when allocating tensor with shape[64,512]", "gpu_memory"),
        ("XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes", "gpu_memory"),
        ("xgboost.core.XGBoostError: std::bad_alloc: out_of_memory", "gpu_memory"),
        ("MemoryError", "memory"),
        ("numpy._core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB for an array", "memory"),
        ("RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes", "memory"),
        ("RuntimeError: DataLoader worker (pid 12) is killed by signal: Killed.", "memory"),
        (
            "ClientError: Please use an instance type with more memory, or reduce the size of job data",
            "memory",
        ),
        ("ExitCode 137", "memory"),
        ("Killed", "memory"),
    ],
)
def test_out_of_memory_is_found_in_the_log_or_the_failure_reason(words, resource):
    rule = OutOfMemory(stop=True)
    assert finding(rule, ["loss: 2.3", words], status="Failed").evidence == {"resource": resource}
    assert finding(rule, status="Failed", failure_reason=words).evidence == {"resource": resource}


@pytest.mark.parametrize(
    "lines",
    [
        [CUDA, "loss: 2.3"],
        ["loss: 2.3", "CUDA out of memory, retrying with batch size 16"],
        ["loss: 2.3", "If you run out of memory, lower the batch size"],
        ["loss: 2.3", "Finished with no out of memory errors"],
        ["loss: 2.3", "    except MemoryError:"],
        ["loss: 2.3", "    except torch.cuda.OutOfMemoryError:"],
        ["loss: 2.3", "Peak memory: 3.1 GiB in the room, boom"],
        [
            "W bfc_allocator.cc:245] Allocator (GPU_0_bfc) ran out of memory"
            + " x" * 90
            + ": this is not a failure"
        ],
    ],
)
def test_memory_that_was_only_mentioned_is_no_fault(lines):
    assert replay(lines).findings == []


def test_a_job_that_hangs_after_running_out_of_memory_is_stopped():
    assert finding(OutOfMemory(stop=True), [CUDA], silent_seconds=20) is None
    assert finding(OutOfMemory(stop=True), [CUDA], silent_seconds=600).detail == CUDA


def test_disk_full():
    rule = DiskFull(stop=True)
    assert finding(rule, ["OSError: [Errno 28] No space left on device"], status="Failed")
    assert finding(
        rule, status="Failed", failure_reason="ClientError: Data download failed:Insufficient disk space"
    )
    assert not finding(
        rule, ["unable to write to file </torch_1_2>: No space left on device"], status="Failed"
    )
    assert not finding(rule, [CUDA], status="Failed")


def test_a_vanished_gradient_counts_unless_the_loss_has_converged():
    rule, flat = VanishingGradient(stop=True), ["loss: 2.3 grad_norm: 1e-9"]
    assert "5 times in a row" in finding(rule, flat * 5).detail
    assert not finding(rule, [*flat * 4, "loss: 2.3 grad_norm: 0.1", *flat * 4])
    assert not finding(rule, ["loss: 2.3 grad_norm: 1.0", *["loss: 0.001 grad_norm: 1e-9"] * 20])


def curves(validation):
    return [f"epoch {i} loss: {0.9**i} val_loss: {validation(i)}" for i in range(30)]


def test_overfitting_is_a_validation_loss_that_turns_up_and_stays_up():
    rule = Overfit(stop=True)
    assert "validation loss rose" in finding(rule, curves(lambda i: 0.6 + abs(i - 8) / 20)).detail
    assert not finding(rule, curves(lambda i: 0.5 + 0.9**i), status="Completed")
    assert not finding(rule, curves(lambda i: 3 if i in (20, 21) else 0.5 + 0.9**i), status="Completed")


def test_only_a_job_that_is_training_and_fully_read_can_be_stalled():
    rule = Stalled(seconds=600, stop=True)
    assert finding(rule, silent_seconds=600).detail == "the job has printed nothing for 600 seconds"
    assert not finding(rule, silent_seconds=599)
    assert not finding(rule, silent_seconds=900, secondary_status="Downloading")
    assert not finding(rule, silent_seconds=900, caught_up=False)


@pytest.mark.parametrize(
    ("instance", "sums", "fires"),
    [
        ("ml.g5.12xlarge", [100] * 15, True),
        ("ml.g5.xlarge", [100] * 15, False),
        ("ml.g5.xlarge", [5] * 14, False),
        ("ml.g5.xlarge", [5] * 14 + [90], False),
        ("ml.m5.xlarge", [0] * 15, False),
    ],
)
def test_gpu_utilization_is_divided_among_the_gpus(instance, sums, fires):
    found = finding(LowGpuUtilization(stop=True), instance_type=instance, gpu_utilization={"algo-1": sums})
    assert bool(found) == fires


def test_a_threshold_reads_its_own_metric_and_no_other():
    rule = Threshold("top1", below=0.5, after=1, patience=2, stop=True, name="LowAccuracy")
    padding = "a line that is long enough to be sifted before it is parsed: "
    assert not finding(rule, ["top1=0.1", "top1=0.2", "top5=0.1 val_top1=0.1", "top1=0.6", "top1=0.3"])
    found = finding(rule, [padding + text for text in ("top1=0.1", "Top1: 0.2", '{"top1": nan}')])
    assert (found.rule, found.detail) == ("LowAccuracy", "top1 was nan, and should be at least 0.5")


def test_a_threshold_can_use_a_pattern_or_one_of_the_jobs_metric_definitions():
    assert finding(Threshold(pattern=r"queue (\d+)", above=9, stop=True), ["queue 9", "queue 10"])
    evaluator = Evaluator([Threshold("auc", below=0.5, stop=True)], metric_definitions={"auc": r"area=(\S+)"})
    assert evaluator.read("algo-1", ["area=0.4,"])


def test_a_log_pattern_is_not_set_off_by_the_toolkits_dump_of_settings():
    rule = LogPattern("NCCL error", times=2, stop=True)
    assert not finding(rule, ['SM_HPS={"evaluator":"NCCL error"}', "NCCL error 1"])
    assert finding(rule, ["NCCL error 1", "#033[31mNCCL error 2"]).detail == "the log says: NCCL error 2"


def test_a_rule_that_does_not_stop_notifies_once_across_checks():
    rules = [LogPattern("slow")]
    first = Evaluator(rules)
    assert first.read("algo-1", ["slow", "slow"]) is None
    second = Evaluator(rules, first.state)
    second.read("algo-2", ["slow"])
    assert (len(first.notices), second.notices) == (1, [])


@pytest.mark.parametrize(
    "rule",
    [
        ExplodingLoss([Scale("lr", 0.1, limit=1e-4), Set("norm", 1.0)], metric="elbo"),
        LossNotDecreasing(SearchRate("lr", maximum=1), after=0.5, pattern="J=(.*)"),
        OutOfMemory(LargerInstance(["ml.r5.large"])),
        DiskFull(LargerVolume(3, 500)),
        Overfit(ratio=0.2, validation_metric="dev"),
        VanishingGradient(threshold=1e-9),
        Stalled(seconds=60, stop=True),
        LowGpuUtilization(percent=10, minutes=5),
        Threshold("auc", below=0, name="Auc"),
        LogPattern("x", times=3),
    ],
    ids=lambda rule: rule.name,
)
def test_a_rule_survives_the_journey_into_a_function(rule):
    copy = Rule.from_dict(json.loads(json.dumps(rule.to_dict())))
    assert (type(copy), copy.name, copy.stops, copy.to_dict()) == (
        type(rule),
        rule.name,
        rule.stops,
        rule.to_dict(),
    )


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: Threshold("auc"), "give above, below or both"),
        (lambda: Threshold(above=1), "give a metric or a pattern"),
        (lambda: Threshold("auc", above=0, below=1), "always fire"),
        (lambda: Threshold(pattern="auc", above=1), "has no group"),
        (lambda: LogPattern("("), "not a regular expression"),
        (lambda: Stalled(seconds=0), "seconds is 0"),
        (lambda: Stalled(name="no spaces"), "name is 'no spaces'"),
        (lambda: Overfit(patience=1.5), "patience is 1.5"),
        (lambda: ExplodingLoss(metric="a", pattern="(b)"), "Give one"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(build, complaint):
    with pytest.raises(InvalidTemplate, match=complaint):
        build()
