"""Deletes the models and configs that are no longer kept. It never fails a run.

Delete Old Models → Is there more to delete? → Read Old Config Tags → Delete Old Model → Delete Old Config
"""

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Route
from pipelines.graph.calls import CAUSE, FEW_RETRIES
from pipelines.graph.variables import API_ERROR, SERVING
from pipelines.release.history import ReleaseHistory
from pipelines.release.serving.rollout import Endpoint
from pipelines.resource_kinds import ENDPOINT_CONFIG, MODEL
from pipelines.steps.sagemaker.ownership import MADE_BY_THIS_PIPELINE, read_tags
from pipelines.steps.stage import Builder

_WAS_GONE = API_ERROR.matches("Could not find")


def unkept(entries: Expr, live: Expr, keep: Expr) -> Expr:
    """All configs but the live one and those before it. What failed or was rolled back is not among those."""
    return Expr(
        """(
        $kept := $reduce([2..<<keep>>], function($chain, $n) {
          $append($chain, [<<entries>>[config = $chain[-1]][0].previous[$type($) = "string"]]) }, [<<live>>]);
        [<<entries>>[$not(config in $kept)].config]
        )""",
        entries=entries,
        live=live,
        keep=keep,
    )


def prune(flow: Builder, history: ReleaseHistory, live: Expr, endpoint: Endpoint | None) -> None:
    """What could not be deleted stays in the history, for the next release to try.

    With no endpoint, a release has a model and no config.
    """
    queue, is_ours = flow.variable("unkept"), flow.variable("old config is ours")
    old, configs = Expr("<<queue>>[0]", queue=queue), flow.arns(ENDPOINT_CONFIG)
    without_it = Expr(
        '[<<entries>>[config != <<old>>].(previous = <<old>> ? $merge([$, {"previous": null}]) : $)]',
        entries=history.entries,
        old=old,
    )
    refused, model_refused, done = flow.label(), flow.label(), flow.label()

    flow.assign("Delete Old Models", {queue: unkept(history.entries, live, SERVING.keep)})
    skip = flow.next({queue: Expr("[<<queue>>[$ != <<old>>]]", queue=queue, old=old)})
    gone = skip.assigning({history.entries: without_it})
    more = flow.choice("Is there more to delete?")
    more.when(queue.has_items(), flow.next(), "yes")
    more.otherwise(done)

    noun, arn, arns = (
        ("Config", endpoint.config_arn(old), configs)
        if endpoint
        else ("Model", _model_arn(old), flow.arns(MODEL))
    )
    owner = {is_ours: MADE_BY_THIS_PIPELINE}
    tags = read_tags(flow, f"Read Old {noun} Tags", arn, on=arns, assign=owner, retries=FEW_RETRIES)
    tags.on_any_error(refused.assigning({API_ERROR: CAUSE}))
    may_delete = flow.choice(f"Is the old {noun.lower()} ours?")
    may_delete.when(is_ours, flow.next(), "yes")
    may_delete.otherwise(gone)

    model = flow.call(
        "Delete Old Model",
        "sagemaker:deleteModel",
        {"ModelName": old},
        on=flow.arns(MODEL),
        retries=FEW_RETRIES,
        assign=None if endpoint else gone.assign,
    )
    model.on_any_error((model_refused if endpoint else refused).assigning({API_ERROR: CAUSE}))
    if endpoint:
        with flow.branch(model_refused):
            was_gone = flow.choice("Was the model gone?")
            was_gone.when(_WAS_GONE, flow.next(), "yes")
            was_gone.otherwise(skip)
        config = flow.call(
            "Delete Old Config",
            "sagemaker:deleteEndpointConfig",
            {"EndpointConfigName": old},
            on=configs,
            retries=FEW_RETRIES,
            assign=gone.assign,
        )
        config.on_any_error(refused.assigning({API_ERROR: CAUSE}))
    flow.goto(Route(gone.to))
    with flow.branch(refused):
        was_gone = flow.choice(f"Was the {noun.lower()} gone?")
        was_gone.when(_WAS_GONE, gone, "yes")
        was_gone.otherwise(skip)
    flow.place(done)


def _model_arn(name: Expr) -> Expr:
    """In the machine's own partition, region and account."""
    return Expr(
        """($arn := $split($states.context.StateMachine.Id, ":");
        $join(["arn", $arn[1], "sagemaker", $arn[3], $arn[4], "model/" & <<name>>], ":"))""",
        name=name,
    )
