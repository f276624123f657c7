"""The start of every run: name it, and check its input.

Prepare → Read Input → Does the run resume another? → Check Input → Is the input valid? ─ no ─→ InvalidInput
"""

from pipelines.asl.expressions import Expr, concat
from pipelines.constants import EXECUTION_TAG, RUN_TAG
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.run_history import FORMAT_VERSION
from pipelines.graph.run_input import (
    EACH_KEY,
    InputCheck,
    excludes,
    first_problem,
    for_each_key,
    is_name,
    is_object,
    value_check,
)
from pipelines.graph.sizes import MAX_INPUT, MAX_STATE, size_of, size_when_built
from pipelines.graph.variables import EXECUTION_INPUT, INPUT, RUN
from pipelines.specs.names import MAX_NAME, ORIGINAL_JOB_PREFIX, RETRY_SUFFIX, RUN_DIGITS, Naming
from pipelines.steps.inputs.earlier_run import offer_resuming
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

_JOB_NAME = INPUT.get("job_name")
_GIVEN_JOB_NAME = EXECUTION_INPUT.get("job_name")
# What expressions add to the values that are written out: the run's names, tags and links.
_COMPUTED = 4096


class Prepare(Stage):
    """Names the run, and gives variables their first values."""

    step = "Input"

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.later(lambda: self._add_state(flow))
        return model

    def _add_state(self, flow: Builder) -> None:
        sizes = {
            variable.identifier: size_when_built(value) for variable, value in flow.initial_values.items()
        }
        if (total := sum(sizes.values()) + _COMPUTED) > MAX_STATE:
            largest = max(sizes, key=sizes.__getitem__)
            what = {"serving": "smoke tests", "defaults": "job's request"}.get(largest, largest)
            raise InvalidTemplate(
                f"The template's settings take {total:,} bytes, and Step Functions lets a state assign "
                f"{MAX_STATE:,}. Shorten the largest part, the {what} ({sizes[largest]:,} bytes)."
            )
        flow.assign("Prepare", {RUN: run_identity(flow.naming), **flow.initial_values}, output={})
        # The two together could exceed what a state assigns.
        flow.assign("Read Input", {INPUT: EXECUTION_INPUT})


class CheckInput(Stage):
    """Applies the checks that all stages have declared, and takes a shortcut where the input asks for one."""

    step = "Input"

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        limit = flow.naming.max_job_name
        advice = f"Use 1 to {limit} letters, digits and hyphens, with a letter or digit at each end."
        flow.inputs.add_key("job_name", value_check("job_name", is_name(_JOB_NAME, limit), advice))
        flow.later(lambda: self._add_states(flow))
        return model

    def _add_states(self, flow: Builder) -> None:
        inputs, problem = flow.inputs, flow.variable("problem")
        if flow.data.names and "inputs" not in inputs.keys:
            inputs.add_key("inputs")
        if flow.values.parameters.known:
            inputs.add_key("parameters", *flow.values.parameters.checks())
        if flow.has_reusable_steps:
            offer_resuming(flow)
        flow.assign("Check Input", {problem: first_problem(input_checks(flow))})
        is_valid = flow.choice("Is the input valid?")
        is_valid.when(problem.differs_from(None), flow.fail("InvalidInput", problem), "no")
        for key, shortcut, route in inputs.jumps():
            is_valid.when(shortcut.applies, route.assigning(inputs.if_valid), key)
        is_valid.when(Expr("true"), flow.next(inputs.if_valid), "yes")


def input_checks(flow: Builder) -> list[InputCheck]:
    inputs, shortcuts = flow.inputs, list(flow.inputs.shortcuts.items())
    return [
        InputCheck(~is_object(INPUT), concat("The input must be a JSON object, such as {}.")),
        InputCheck(
            size_of(INPUT).at_least(MAX_INPUT),
            concat(f"The input has more than {MAX_INPUT:,} bytes. Put long values in a file in S3."),
        ),
        # The console fills in a Comment.
        for_each_key(
            INPUT,
            ~EACH_KEY.is_in([*inputs.keys, "Comment"]),
            "The input has the unknown key",
            f"The keys are: {', '.join(inputs.keys)}.",
        ),
        *(
            excludes(key, shortcut.applies, [*inputs.training_keys, *dict(shortcuts[:n])])
            for n, (key, shortcut) in enumerate(shortcuts)
        ),
        *inputs.checks,
        *(flow.data.checks() if "inputs" in inputs.keys else ()),
    ]


def run_identity(naming: Naming) -> Expr:
    """An execution's name may be too long for SageMaker, or hold characters that it refuses.

    So it names the run only if `execute()` made it.
    """
    return Expr(
        r"""(
        $execution := $states.context.Execution;
        $id := $substring($hash($execution.Id & $execution.StartTime, "SHA-256"), 0, 20);
        $given := <<is_named>> ? <<job_name>> : null;
        $original := $given != null and <<original_names>>;
        $stem := <<prefix>> & $substring($id, 0, <<digits>>);
        $name := $original ? $given
          : $given != null
            ? ($long := <<prefix>> & "-" & $lowercase($given);
               $length($long) <= <<room>> ? $long
               : $substring($long, 0, <<room>> - 6) & $substring($hash($given, "SHA-256"), 0, 6))
          : <<made_by_execute>> ? $execution.Name
          : $stem;
        {"format": <<format>>, "name": $name, "id": $id, "original_names": $original,
         "stem": $stem, "start": $toMillis($execution.StartTime),
         "job": ($original ? <<job_prefix>> : "") & $name,
         "tags": [{"Key": <<execution_tag>>, "Value": $replace($execution.Id, /[^a-zA-Z0-9_.:\/=+@-]/, "_")},
                  {"Key": <<run_tag>>, "Value": $id}]}
        )""",
        is_named=is_object(EXECUTION_INPUT) & is_name(_GIVEN_JOB_NAME, naming.max_job_name),
        job_name=_GIVEN_JOB_NAME,
        original_names=naming.original_names,
        prefix=naming.prefix,
        room=MAX_NAME - len(RETRY_SUFFIX),
        made_by_execute=Expr("$execution.Name").matches(f"^{naming.prefix}[0-9a-f]{{{RUN_DIGITS}}}$"),
        digits=RUN_DIGITS,
        format=FORMAT_VERSION,
        job_prefix=ORIGINAL_JOB_PREFIX,
        execution_tag=EXECUTION_TAG,
        run_tag=RUN_TAG,
    )
