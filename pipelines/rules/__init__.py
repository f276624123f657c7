"""Rules that find a fault in a job's log, and repairs that change its settings.

Everything here is a pure function of its arguments and needs only the standard library, because
the same files run in Lambda.
"""

from pipelines.rules.builtin.custom import LogPattern, Threshold
from pipelines.rules.builtin.debugger import Debugger
from pipelines.rules.builtin.defaults import GateMissed, default_rules, gate_rule
from pipelines.rules.builtin.exploding_loss import ExplodingLoss
from pipelines.rules.builtin.loss_not_decreasing import LossNotDecreasing
from pipelines.rules.builtin.out_of_resources import DiskFull, OutOfMemory
from pipelines.rules.builtin.overfit import Overfit
from pipelines.rules.builtin.stalled import LowGpuUtilization, Stalled
from pipelines.rules.builtin.vanishing_gradient import VanishingGradient
from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.evaluation.replay import Replay, replay
from pipelines.rules.repairs.hardware import LargerInstance, LargerVolume
from pipelines.rules.repairs.history import Attempt
from pipelines.rules.repairs.rate_search import SearchRate
from pipelines.rules.repairs.repair import Change, Repair, Scale, Set
from pipelines.rules.rule import Finding, Rule
from pipelines.rules.settings import Settings

__all__ = [
    "Attempt",
    "Change",
    "Debugger",
    "DiskFull",
    "ExplodingLoss",
    "Finding",
    "GateMissed",
    "Host",
    "JobFacts",
    "LargerInstance",
    "LargerVolume",
    "LogPattern",
    "LossNotDecreasing",
    "LowGpuUtilization",
    "OutOfMemory",
    "Overfit",
    "Repair",
    "Replay",
    "Rule",
    "Scale",
    "SearchRate",
    "Set",
    "Settings",
    "Stalled",
    "Threshold",
    "VanishingGradient",
    "default_rules",
    "gate_rule",
    "replay",
]
