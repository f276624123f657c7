"""Has the new model answer requests before it takes any traffic: on a temporary endpoint, or in a transform job.

Find Requests → Configure Staging → Create Staging Endpoint → ... → Smoke Test → Delete Staging Endpoint
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat, if_else
from pipelines.asl.states import Assign, Route, Task
from pipelines.constants import STAGING_SUFFIX
from pipelines.graph.calls import CAUSE, FEW_RETRIES, FUNCTION_ERROR, PAYLOAD
from pipelines.graph.clean_up import track, untrack
from pipelines.graph.s3_uris import below
from pipelines.graph.variables import API_ERROR, RUN, RUN_RESULT, SERVING, tags
from pipelines.release.history import LivePlace
from pipelines.release.judge import COMPARES, Judge, without_comparison
from pipelines.release.serving.rollout import WAS_DELETED, Endpoint, Rollout
from pipelines.resource_kinds import ENDPOINT, ENDPOINT_CONFIG
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, on_key, s3_access
from pipelines.specs.jobs.transform import transform_request
from pipelines.specs.release.serving import Replies
from pipelines.steps.sagemaker.access import to_read, to_write
from pipelines.steps.sagemaker.ownership import create_once
from pipelines.steps.sagemaker.transforms import try_transform
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

HAS_SMOKE_TESTS = SERVING.smoke_tests.has_items()

_NAME = concat(RUN.stem, STAGING_SUFFIX)
_DELETION_POLLS = 30


def _config(replies: Expr | None) -> Expr:
    """One instance is enough. A test's requests and replies do not belong among those of the live endpoint."""
    count = Expr("$exists(<<s.variant>>.InitialInstanceCount) ? 1", s=SERVING)
    variant = SERVING.variant.updated(ModelName=RUN.name, InitialInstanceCount=count)
    config = SERVING.config.updated(EndpointConfigName=_NAME, Tags=tags(), ProductionVariants=[variant])
    if replies:
        output = SERVING.config.get("AsyncInferenceConfig").get("OutputConfig")
        output = output.updated(S3OutputPath=replies, S3FailurePath=concat(replies, "failures/"))
        return config.updated(AsyncInferenceConfig={"OutputConfig": output})
    return Expr('$sift(<<config>>, function($value, $key) { $key != "DataCaptureConfig" })', config=config)


def _to_use_output(flow: Builder) -> list[Statement]:
    output = flow.defaults.output_path
    return [*to_read(flow, output), *to_write(output, flow.defaults.kms_key)]


def smoke_test(
    flow: Builder, state: str, payload: dict[str, Any], statements: Sequence[Statement], assign: Assign
) -> Task:
    return flow.invoke(
        state, Function("smoke_test", timeout_seconds=900, statements=statements), payload, assign
    )


def request_target(
    flow: Builder, endpoint: Endpoint, replies: Replies | None, folder: str
) -> tuple[dict[str, Any], list[Statement]]:
    """The part of `Smoke Test`'s payload that says where requests go, and what it needs to send them.

    Those for an asynchronous endpoint are put into a `folder` of the run's own.
    """
    if not replies:
        return {"endpoint": endpoint.name}, [Statement(["sagemaker:InvokeEndpoint"], endpoint.arns)]
    output, key = flow.defaults.output_path, flow.defaults.kms_key
    queue = concat(below(flow.variable("queue", output), RUN.stem, "-requests"), f"{folder}/")
    statements = [
        Statement(["sagemaker:InvokeEndpointAsync"], endpoint.arns),
        *_to_use_output(flow),
        *s3_access(["s3:GetObject"], [replies.folder]),
        *([on_key(replies.key, ["kms:Decrypt"])] if replies.key else []),
    ]
    return {"endpoint": endpoint.name, "queue": queue, "key": flow.variable("queue key", key)}, statements


@dataclass
class StagingTest(Stage):
    """`statements` are what the machine needs to create an endpoint, beside the call itself.

    `readable` are further prefixes that hold training data or captured requests. A model that `is_evaluated` has
    answered an evaluation's rows already, so only a `SmokeTest` is left to send.
    """

    judge: Judge
    place: LivePlace
    statements: Sequence[Statement]
    readable: Sequence[str]
    is_evaluated: bool
    smoke_tests: bool
    replies: Replies | None = None

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        answers, done = self.judge.answers, flow.label()
        if self.is_evaluated and not self.smoke_tests:
            flow.initial_values[answers] = {"called": True, "source": "evaluation"}
            return model
        self._folder = below(flow.variable("output", flow.defaults.output_path), RUN.stem, "-requests")
        self._key = flow.variable("key", flow.defaults.kms_key)
        content_type = self._find_requests(flow, model)
        is_known = flow.choice("Is a request known?")
        is_known.when(content_type.equals(None), done.assigning({answers: {"called": False}}), "no")
        is_known.otherwise(flow.next())
        if self.place.is_batch:
            self._in_transform(flow, model, content_type)
        else:
            self._on_endpoint(flow, model)
        flow.place(done)
        return model

    def _find_requests(self, flow: Builder, model: TrainedModel) -> Variable:
        data, content_type = flow.data, flow.variable("content type")
        channels = sorted(data.channel_names)
        own = [data.names[name] for name in channels]
        raw = Expr(
            "$each($merge([{}, <<release>>.lineage.data]), function($data, $name) { $name in <<names>> ? $data.uri })",
            release=RUN_RESULT,
            names=channels,
        )
        # The paths on file systems come first.
        of_the_job = Expr(
            """$map($split(" " & <<data>>, " s3://"), function($path, $n) { $n > 0 ? "s3://" & $path })""",
            data=model.data,
        )
        # A preprocessor takes the raw data. A promoted model has no job here, so the template's data has to do.
        uris = Expr(
            "($found := [<<first>>]; $count($found) > 0 ? $found : <<own>>)",
            first=raw if model.preprocessor else of_the_job,
            own=flow.variable("data", own),
        )
        payload = {
            "tests": SERVING.smoke_tests,
            "followed": self.place.followed(flow),
            "data": uris,
            "keys": Expr("[<<serving>>.request_keys]", serving=SERVING),
            "folder": self._folder,
            "key": self._key,
            "for_transform": self.place.is_batch,
            "now": Expr("$states.context.State.EnteredTime"),
        }
        places = [*own, *data.fixed_outputs, *data.readable, *self.readable]
        statements = [
            *self.place.to_find_captured_requests(flow),
            *s3_access(["s3:GetObject"], places),
            *_to_use_output(flow),
        ]
        function = Function("find_requests", timeout_seconds=300, statements=statements)
        find = flow.invoke("Find Requests", function, payload, {content_type: PAYLOAD.get("content_type")})
        find.on_any_error(
            flow.fail("DeployFailed", "No request for the new model could be prepared: ", FUNCTION_ERROR)
        )
        return content_type

    def _test(
        self, flow: Builder, model: TrainedModel, statements: Sequence[Statement], **where: Any
    ) -> Task:
        payload = {
            "folder": self._folder,
            "key": self._key,
            "compare": COMPARES,
            "to_release": without_comparison(model),
            **where,
        }
        statements = [*statements, *_to_use_output(flow)]
        return smoke_test(flow, "Smoke Test", payload, statements, {self.judge.answers: PAYLOAD})

    def _in_transform(self, flow: Builder, model: TrainedModel, content_type: Expr) -> None:
        hardware = {"InstanceType": SERVING.variant.get("InstanceType"), "InstanceCount": 1}
        sent, replies = (concat(self._folder, name) for name in ("sent/", "replies/"))
        request = transform_request(RUN.name, sent, replies, hardware, content_type, content_type)
        job = try_transform(flow, "Send Requests", "Staging Job", _NAME, request, error="DeployFailed")
        failure = concat("Transform job ", _NAME, " has no reply, and its log says why: ", job.summary.reason)
        failed = job.fail("SmokeTestFailed", " shows that the new model fails: ", FUNCTION_ERROR)
        failure = if_else(job.summary.status.equals("Failed"), failure, "The transform job wrote no reply.")
        self._test(flow, model, [], endpoint=None, failure=failure).on_any_error(failed)

    def _on_endpoint(self, flow: Builder, model: TrainedModel) -> None:
        endpoint = Endpoint(flow, _NAME, [f"{flow.naming.prefix}*{STAGING_SUFFIX}"])
        configs = flow.arns(ENDPOINT_CONFIG)[:1]
        flow.clean_up.covers(ENDPOINT, endpoint.arns)
        # A deletion that fails here does not fail the run, so the clean-up makes up for it.
        flow.clean_up.is_needed = flow.clean_up.also_after_success = True
        remove = flow.label()

        flow.assign("Start Staging", track(_NAME, ENDPOINT, ENDPOINT_CONFIG))
        config = _config(concat(self._folder, "replies/") if self.replies else None)
        create_once(flow, "Configure Staging", ENDPOINT_CONFIG, _NAME, config, noun="Staging Config")
        rollout = Rollout(flow, "Staging Endpoint", endpoint, _NAME, configs, self.statements, detour=remove)
        rollout.create("Create Staging Endpoint")
        rollout.wait_until_serving()
        cause = "The new model failed on its staging endpoint, and took no traffic: "
        failed = flow.fail("SmokeTestFailed", cause, FUNCTION_ERROR)
        where, statements = request_target(flow, endpoint, self.replies, "staging")
        self._test(flow, model, statements, **where).on_any_error(failed.via(remove))
        _remove(flow, remove, endpoint, configs)


def _remove(flow: Builder, start: Route, endpoint: Endpoint, configs: Sequence[str]) -> None:
    """Whatever the outcome."""
    decide, refused = flow.label(), flow.label()
    flow.place(start)
    endpoint.delete("Delete Staging Endpoint", {endpoint.polls: 0}).on_any_error(
        refused.assigning({API_ERROR: CAUSE})
    )
    with flow.branch(refused):
        was_deleted = flow.choice("Was the staging endpoint deleted?")
        was_deleted.when(WAS_DELETED, flow.next({endpoint.polls: 0}), "yes")
        was_deleted.otherwise(decide)
    # Until it is gone, its instance may count against the quota that the live endpoint needs.
    again = flow.next()
    endpoint.wait("Wait for Staging Deletion")
    endpoint.look("Check Staging Deletion", FEW_RETRIES)
    is_gone = flow.choice("Is the staging endpoint gone?")
    is_going = endpoint.seen.status.is_in(["Deleting", "InService", "Unknown"])
    is_gone.when(is_going & ~endpoint.polls.at_least(_DELETION_POLLS), again, "not yet")
    is_gone.otherwise(flow.next())
    delete = flow.call(
        "Delete Staging Config",
        "sagemaker:deleteEndpointConfig",
        {"EndpointConfigName": _NAME},
        on=configs,
        assign=untrack(_NAME),
    )
    delete.on_any_error(decide)

    flow.place(decide)
    has_passed = flow.choice("Did the staging test pass?")
    flow.ending.when_failed(has_passed)
    has_passed.otherwise(flow.next())
