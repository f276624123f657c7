"""What a rule has found, and what is to be done about it."""

from pipelines.asl.expressions import Expr, Variable
from pipelines.graph.ending import ALL_ATTEMPTS
from pipelines.rules.repairs.results import GATE_MISSED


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
    closest: Expr
    """Then, which of the attempts that missed the gate came closest, if that is not the latest."""

    @property
    def closest_miss(self) -> Expr:
        """A sentence on that attempt, or an empty text."""
        return Expr(
            """($missed := $filter(<<all>>, function($each) { $each.outcome = <<missed>> }); $n := <<closest>>;
              $exists($n) ? "The closest was " & $missed[$n].job_name & ": " & $missed[$n].detail & ". " : "")""",
            closest=self.closest,
            all=ALL_ATTEMPTS,
            missed=GATE_MISSED,
        )


FINDING = FindingData("finding")
"""Null while no rule has fired on the latest attempt."""
FOUND = (" ended in ", FINDING.rule, ": ", FINDING.detail, ". ")
