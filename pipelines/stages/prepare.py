"""The start of every run: name it, and check its input.

Prepare → Check Input → Is the input valid? ─ no ─→ InvalidInput
"""

from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Choice, Pass, Route, State
from pipelines.constants import EXECUTION_TAG, RUN_TAG
from pipelines.functions.lib.run_history import INITIAL_VARIABLES
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.names import MAX_NAME, ORIGINAL_JOB_PREFIX, RETRY_SUFFIX, RUN_DIGITS, Naming
from pipelines.stages import run_input
from pipelines.stages.notifications import LINKS
from pipelines.stages.stage import Context, Stage

_TAKES = {"from_job": Expr("$exists($input.from_job)"), "rollback": run_input.WANTS_ROLLBACK}


class Prepare(Stage):
    """Assigns `input`, `defaults` (the job as it was built), `run` (its names and tags) and all other variables."""

    def build(self, context: Context, then: State) -> State:
        variables = {
            "input": Expr("$states.input"),
            "defaults": defaults_of(context.job),
            "run": run_identity(context.naming),
            "log_search": None,
            **INITIAL_VARIABLES,
            **({"links": LINKS} if context.ending.notifier.topic else {}),
            **context.variables,
        }
        prepare = Pass("Prepare", assign=variables)
        prepare.next(then)
        return prepare


class CheckInput(Stage):
    """Assigns `settings`: the defaults, with what the input overrides."""

    def build(self, context: Context, then: State) -> State:
        problem = run_input.problem(context.job, context.naming.max_job_name, input_keys(context))
        check = Pass("Check Input", assign={"problem": problem})
        is_valid = check.next(Choice("Is the input valid?"))
        is_valid.when("$problem != null", context.ending.fail("InvalidInput", Expr("$problem")), "no")
        for key, route in context.shortcuts.items():
            is_valid.when(_TAKES[key], route.assigning(settings=Expr("$defaults.settings")), key)
        is_valid.when("true", Route(then, {"settings": run_input.settings(context.job)}), "yes")
        return check


def input_keys(context: Context) -> list[str]:
    ours = [*context.required_keys, "job_name", *run_input.OVERRIDES, *sorted(context.shortcuts)]
    return [*ours, *sorted(context.own_keys.difference(ours))]


def defaults_of(job: TrainingJob) -> dict[str, Any]:
    request = dict(job.request)
    resources = request["ResourceConfig"]
    around = job.traits.holds_job_name
    return {
        "settings": {
            "hyperparameters": request.pop("HyperParameters", {}),
            "inputs": {},
            "instance_type": job.instance_type,
            "instance_count": resources.get("InstanceCount", 1),
            "volume_size": resources.get("VolumeSizeInGB", 0),
            "spot": request.pop("EnableManagedSpotTraining", False),
            "resumes": None,
        },
        "tags": request.pop("Tags", []),
        "request": request,
        "images": job.images,
        "checkpoints": {
            "per_job": job.traits.checkpoints_per_job,
            "for_spot": job.traits.spot_needs_checkpoints or not job.request.get("EnableManagedSpotTraining"),
        },
        "limits": run_input.limits(job),
        "holds_job_name": {
            name: {"before": before, "after": after} for name, (before, after) in around.items()
        },
    }


def run_identity(naming: Naming) -> Expr:
    """The run's `name`, its unique `id`, its `start`, and the tags for all that it creates.

    Its attempts' names start with `job`, and those of side jobs and temporary resources with `stem`.

    An execution's own name may be too long for SageMaker, or hold characters that it refuses. It is used
    only if `execute()` made it.
    """
    return Expr(
        r"""(
        $in := $states.input;
        $execution := $states.context.Execution;
        $id := $substring($hash($execution.Id & $execution.StartTime, "SHA-256"), 0, 20);
        $given := $type($in) = "object" and <<valid>> ? $in.job_name : null;
        $original := $given != null and <<original_names>>;
        $name := $original ? $given
          : $given != null
            ? ($long := <<prefix>> & "-" & $lowercase($given);
               $length($long) <= <<room>> ? $long
               : $substring($long, 0, <<room>> - 6) & $substring($hash($given, "SHA-256"), 0, 6))
          : <<made_by_execute>> ? $execution.Name
          : <<prefix>> & $substring($id, 0, <<count>>);
        {"name": $name, "id": $id, "original_names": $original,
         "stem": <<prefix>> & $substring($id, 0, <<count>>), "start": $toMillis($execution.StartTime),
         "job": ($original ? <<job_prefix>> : "") & $name,
         "tags": [{"Key": <<execution_tag>>, "Value": $replace($execution.Id, /[^a-zA-Z0-9_.:\/=+@-]/, "_")},
                  {"Key": <<run_tag>>, "Value": $id}]}
        )""",
        valid=run_input.is_name("job_name", naming.max_job_name),
        original_names=naming.original_names,
        prefix=naming.prefix,
        room=MAX_NAME - len(RETRY_SUFFIX),
        made_by_execute=Expr(f"$contains($execution.Name, /^{naming.prefix}[0-9a-f]{{{RUN_DIGITS}}}$/)"),
        count=RUN_DIGITS,
        job_prefix=ORIGINAL_JOB_PREFIX,
        execution_tag=EXECUTION_TAG,
        run_tag=RUN_TAG,
    )
