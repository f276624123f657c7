"""What a rule has found, and what is to be done about it."""

from pipelines.asl.expressions import Expr, Variable


class FindingData(Variable):
    rule: Expr
    detail: Expr


class RepairPlan(Variable):
    """The reply of `functions.repair`."""

    repair: Expr
    settings: Expr
    tried: Expr
    wait: Expr
    leader: Expr
    """The curves that the next attempt must keep up with."""
    reason: Expr
    """Why there is no repair."""


FINDING = FindingData("finding")
"""Null while no rule has fired on the latest attempt."""
FOUND = (" ended in ", FINDING.rule, ": ", FINDING.detail, ". ")
