"""The step that releases a model."""

from collections.abc import Sequence
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.jobs.processing_job import checked_name
from pipelines.specs.jobs.references import Node, Output, checked_steps, outputs_in
from pipelines.specs.release.gate import Approval, Gate
from pipelines.specs.release.serving import Serving
from pipelines.specs.values import listed
from pipelines.steps.train.step import Train


class Release:
    """Judges a model, and puts it live if it passes. The arguments are those of `RetrainingPipeline`.

    A step that is `after` it runs once a new model is serving.
    """

    needs_own_scope = False

    def __init__(
        self,
        model: Train,
        *,
        gate: Gate | Sequence[Gate] | None = None,
        serving: Serving | None = None,
        deploy: bool = True,
        register: bool | str = False,
        share_with: str | Sequence[str] = (),
        approval: Approval | bool = False,
        name: str = "release",
        after: Sequence[Node] = (),
    ) -> None:
        if not isinstance(model, Train):
            raise InvalidTemplate(f"Release: model is {model!r}. Give a Train(job, inputs, name=...).")
        self.model, self.name = model, checked_name("Release: name", name)
        self.after: Sequence[Node] = checked_steps(f"{name}: after", after)
        self.gates = listed("gate", gate, Gate, 'a Gate, such as Gate("accuracy", minimum=0.9)')
        self.options: dict[str, Any] = {
            "serving": serving,
            "deploy": deploy,
            "register": register,
            "share_with": share_with,
            "approval": approval,
        }

    @property
    def test_data(self) -> list[Output]:
        return list(outputs_in([gate.evaluation.sources for gate in self.gates if gate.evaluation]))

    @property
    def reads(self) -> list[Output]:
        return [self.model.output("model"), *self.test_data]

    def __repr__(self) -> str:
        return f"Release({self.model.name!r})"
