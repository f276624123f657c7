"""At the end of a turn: deletes the models and configs that are no longer kept. It never fails a run.

Tidy Up → Is there more to delete? → Read Old Config Tags → Delete Old Model → Delete Old Config
"""

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Choice, Pass, Route, State
from pipelines.stages.calls import CAUSE, FEW_RETRIES, MADE_BY_THIS_PIPELINE, sdk_call
from pipelines.stages.stage import Context
from pipelines.stages.turns import write_ledger

# All of the ledger but the live config and those before it. What failed or was rolled back is not among those.
UNKEPT = Expr("""(
    $back := function($config, $left) {
      $left = 0 or $type($config) != "string" ? []
        : $append([$config], $back($ledger[config = $config][0].previous, $left - 1)) };
    $kept := $back($endpoint.config, $serving.keep);
    [$ledger[$not(config in $kept)].config]
)""")

_OLD = Expr("$unkept[0]")
_NEXT = {"unkept": Expr("[$unkept[$ != $unkept[0]]]")}
_FORGOTTEN = Expr(
    '[$ledger[config != $unkept[0]].(previous = $unkept[0] ? $merge([$, {"previous": null}]) : $)]'
)
_GONE = _NEXT | {"ledger": _FORGOTTEN}


def tidy_up(context: Context, end_turn: State) -> State:
    more = Choice("Is there more to delete?")
    configs = context.scope("endpoint-config")

    # What could not be deleted stays in the ledger, for the next release to try.
    was_gone = Choice("Was the config gone?")
    was_gone.when("$contains($refusal, /Could not find/)", Route(more, _GONE), "yes")
    was_gone.otherwise(Route(more, _NEXT))
    refused = Route(was_gone, {"refusal": CAUSE})

    arguments = {"EndpointConfigName": _OLD}
    config = sdk_call(
        "Delete Old Config",
        "sagemaker:deleteEndpointConfig",
        arguments,
        on=configs,
        retries=FEW_RETRIES,
        assign=_GONE,
    )
    config.on_any_error(refused)
    config.next(more)
    model = sdk_call(
        "Delete Old Model",
        "sagemaker:deleteModel",
        {"ModelName": _OLD},
        on=context.scope("model"),
        retries=FEW_RETRIES,
    )
    model.next(config)
    model.on_any_error(Route(no_model := Choice("Was the model gone?"), {"refusal": CAUSE}))
    no_model.when("$contains($refusal, /Could not find/)", Route(config), "yes")
    no_model.otherwise(Route(more, _NEXT))

    arn = Expr('$substringBefore($endpoint.arn, ":endpoint/") & ":endpoint-config/" & <<old>>', old=_OLD)
    tags = sdk_call(
        "Read Old Config Tags",
        "sagemaker:listTags",
        {"ResourceArn": arn, "MaxResults": 100},
        on=configs,
        retries=FEW_RETRIES,
        assign={"is_ours": MADE_BY_THIS_PIPELINE},
    )
    tags.on_any_error(refused)
    is_ours = tags.next(Choice("Is the old config ours?"))
    is_ours.when("$is_ours", Route(model), "yes")
    is_ours.otherwise(Route(more, _GONE))

    more.when("$count($unkept) > 0", Route(tags), "yes")
    more.default_choice(end_turn)
    start = Pass("Tidy Up", assign={"unkept": UNKEPT})
    start.next(more)
    return start


def end_turn(context: Context, then: State) -> State:
    """If this fails, the turn ends with the run."""
    end = write_ledger(context, "End Turn", Expr("$ledger"), end_turn=True)
    end.on_any_error(Route(then))
    end.next(then)
    return end
