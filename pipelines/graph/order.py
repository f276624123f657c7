"""Which steps a graph has, when each is wanted, and their order as parts in series and in parallel.

Those two are all that the Amazon States Language has.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from pipelines.errors import InvalidTemplate
from pipelines.specs.node import Node, named_needs, needs

Series = list["Node | tuple[Series, ...]"]
"""A tuple holds branches that run side by side."""

Case = tuple[Node, bool]
"""An `If`, and one of its values."""

_Before = Mapping[Node, set[Node]]


class Graph:
    """The `goals` and all that they depend on. The steps in `outside` have ended before it starts."""

    def __init__(self, goals: Iterable[Node], outside: Collection[Node] = ()) -> None:
        self._goals = list(goals)
        self.needs: dict[Node, list[Node]] = {}
        """What each step waits for."""
        self._own_cases: dict[Node, list[Case]] = {}
        for step in (pending := [*self._goals]):
            if step not in self.needs and step not in outside:
                self.needs[step] = [each for each in needs(step) if each not in outside]
                pending += [*self.needs[step], *(each for case in step.cases.values() for each in case)]
        self._add_waits_for_checks()
        self._users = {step: [each for each in self.needs if step in self.needs[each]] for step in self.needs}
        self._add_own_cases()
        self._sort()  # Refuses a cycle, which `_cases` would never leave.
        self.cases: dict[Node, set[Case]] = {}
        """A step runs only if all of its own hold."""
        for step in list(self.needs):
            decided_by = {each for each, _ in self._cases(step)}
            self.needs[step] += [each for each in self.needs if each in decided_by]
        self._add_waits_of_releases()
        self.steps = self._sort()
        """Each comes after what it waits for."""
        self.optional: set[Node] = set()
        """Those whose failure does not fail the run."""
        for step in reversed(self.steps):
            is_spared = all(step in each.candidates or each in self.optional for each in self._users[step])
            if step.needs_own_scope and self._users[step] and is_spared and step not in self._goals:
                self.optional.add(step)
        self._uncertain: set[Node] = set()
        for step in self.steps:
            if self.cases[step] or step in self.optional or step.is_release or self.doubtful_needs(step):
                self._uncertain.add(step)

    @classmethod
    def of(cls, steps: Sequence[Node]) -> "Graph":
        """Its goals are those of the steps that none of the others needs."""
        needed = {each for step in steps for each in needs(step)}
        return cls(each for each in steps if each not in needed)

    def doubtful_needs(self, step: Node) -> list[Node]:
        """Those that may be skipped or fail, and without which the step is skipped too."""
        return [each for each in named_needs(step) if each in self._uncertain and each not in step.candidates]

    def in_order(self, without: Collection[Node] = ()) -> Series:
        steps = [step for step in self.steps if step not in without]
        return _series(steps, {step: self._before(step) for step in steps})

    def _before(self, step: Node) -> set[Node]:
        found, pending = set[Node](), [step]
        while pending:
            pending += (new := {*self.needs[pending.pop()]} - found)
            found |= new
        return found

    def _add_waits_for_checks(self) -> None:
        for check in self.needs:
            for step in check.precedes:
                if step in self.needs and step not in self._before(check):
                    self.needs[step].append(check)

    def _add_waits_of_releases(self) -> None:
        """Any step may be a check, and a run that is going to fail must not release first."""
        read = {each.step for step in self.needs for inner in (step, *step.body) for each in inner.reads}
        for release in self.needs:
            if not any(each.is_release for each in (release, *release.body)):
                continue
            for step in self.needs:
                if step is not release and step.holds_up_release and release not in self._before(step):
                    if step.is_predicate and step not in read:
                        raise InvalidTemplate(
                            f"The step {step.name} gives true or false, which nothing reads, so it cannot stop the "
                            "release. Give it to If(...), or have it raise an error and return None."
                        )
                    if step not in self._before(release):
                        self.needs[release].append(step)

    def _add_own_cases(self) -> None:
        for decision in self.needs:
            for value, steps in decision.cases.items():
                for step in steps:
                    self.needs[step].append(decision)
                    if step not in decision.cases[not value]:
                        self._own_cases.setdefault(step, []).append((decision, value))
        for step, cases in self._own_cases.items():
            if len({*cases}) > 1:
                names = sorted({each.name for each, _ in cases})
                raise InvalidTemplate(
                    f"The step {step.name} is a case of more than one If: {', '.join(names)}. Combine their "
                    "conditions with & or |."
                )

    def _cases(self, step: Node) -> set[Case]:
        """A step that only the steps of one case need belongs to that case."""
        if step not in self.cases:
            if own := self._own_cases.get(step):
                self.cases[step] = {own[0], *self._cases(own[0][0])}
            elif step in self._goals or not self._users[step]:
                self.cases[step] = set()
            else:
                self.cases[step] = set.intersection(*map(self._cases, self._users[step]))
        return self.cases[step]

    def _sort(self) -> list[Node]:
        try:
            return list(TopologicalSorter(self.needs).static_order())
        except CycleError as error:
            cycle = " → ".join(step.name for step in reversed(error.args[1]))
            raise InvalidTemplate(f"These steps wait for each other, in a cycle: {cycle}.") from None


def steps_in(series: Series) -> list[Node]:
    return [
        step
        for part in series
        for step in (
            [each for branch in part for each in steps_in(branch)] if isinstance(part, tuple) else [part]
        )
    ]


def _series(steps: list[Node], before: _Before) -> Series:
    if len(steps) <= 1:
        return [*steps]
    if len(groups := _unconnected(steps, before)) > 1:
        return [tuple(_series(group, before) for group in groups)]
    # Where no cut has all that is after it wait for all that is before it anyway, some steps wait at a barrier.
    cuts = (n for n in range(1, len(steps)) if all(before[later] >= {*steps[:n]} for later in steps[n:]))
    cut = next(cuts, None)
    first = steps[:cut] if cut else [step for step in steps if before[step].isdisjoint(steps)]
    return [*_series(first, before), *_series([step for step in steps if step not in first], before)]


def _unconnected(steps: list[Node], before: _Before) -> list[list[Node]]:
    groups: list[set[Node]] = []
    for step in steps:
        joined = [group for group in groups if group & before[step]]
        groups = [*(group for group in groups if group not in joined), {step}.union(*joined)]
    ordered = [[step for step in steps if step in group] for group in groups]
    return sorted(ordered, key=lambda group: steps.index(group[0]))
