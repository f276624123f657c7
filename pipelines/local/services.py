"""Puts the local services together."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from werkzeug.wrappers import Request, Response

from pipelines.local import engine
from pipelines.local.api import ACCOUNT, Service, partition_of
from pipelines.local.aws.dynamodb import Tables
from pipelines.local.aws.eventbridge import Events
from pipelines.local.aws.file_systems import FileSystems
from pipelines.local.aws.functions import Functions
from pipelines.local.aws.linked_data import LinkedData
from pipelines.local.aws.logs import Logs
from pipelines.local.aws.s3 import Objects
from pipelines.local.aws.sns import Topics
from pipelines.local.aws.triggers import TriggerRunner
from pipelines.local.clock import Clock
from pipelines.local.deployments import Deployments
from pipelines.local.faults.fault import Faults
from pipelines.local.isolation import new_session
from pipelines.local.sagemaker import Backends, SageMaker
from pipelines.local.sagemaker.images import Images
from pipelines.local.stepfunctions.service import StepFunctions


@dataclass(frozen=True)
class Services:
    functions: Functions
    events: Events
    triggers: TriggerRunner
    topics: Topics
    file_systems: FileSystems
    images: Images
    deployments: Deployments
    step_functions: StepFunctions
    ours: list[Service]
    """Those that are asked about each call before it goes to moto."""
    moto: Callable[[Request], Response]

    def settle_runs(self) -> None:
        """Wait for the clean-up of the runs that have ended, which may start a run of its own."""
        self.events.settle()
        self.step_functions.executions.join_restores()
        self.events.settle()


@contextmanager
def running(
    root: Path,
    region: str,
    clock: Clock,
    faults: Faults,
    stubs: Mapping[str, Any],
    client: Callable[[str], Any],
) -> Iterator[Services]:
    """The services of a cloud that hosts its folder, and to which boto3 has been redirected."""
    partition, moto = partition_of(region), engine.application()
    with ExitStack() as stack:
        buckets = stack.enter_context(engine.fresh_backends(region, partition))
        stack.enter_context(engine.interpreting(clock, new_session(), stubs))
        uploads = engine.PersistentS3(root, partition, buckets, moto)
        objects = Objects(root / "s3", root / "work", buckets)
        logs, functions, file_systems = Logs(root / "logs", clock, faults), Functions(clock), FileSystems()
        events, tables, topics = Events(functions, clock), Tables(root / "tables", moto), Topics(moto)
        triggers = TriggerRunner(clock, client)
        buckets.on_created = triggers.object_created
        deployments = Deployments(root, objects, functions, events, tables, triggers)
        sagemaker = SageMaker(
            Backends(
                root,
                region,
                partition,
                clock,
                objects,
                logs,
                faults,
                file_systems,
                images := Images(),
                client,
            )
        )
        machines = f"arn:{partition}:states:{region}:{ACCOUNT}:stateMachine:"
        step_functions = StepFunctions(root, machines, clock, events.execution_ended)

        @stack.callback
        def settle() -> None:
            events.settle()
            step_functions.executions.mark_settled()

        # Runs are aborted first. Their clean-up ends last, since it may wait for a job or an endpoint.
        stack.callback(sagemaker.close)
        stack.callback(step_functions.executions.close)
        stack.callback(triggers.close)
        ours: list[Service] = [
            *(sagemaker, step_functions, logs, functions),
            *(tables, topics, file_systems, deployments, LinkedData(objects), uploads),
        ]
        yield Services(
            functions,
            events,
            triggers,
            topics,
            file_systems,
            images,
            deployments,
            step_functions,
            ours,
            moto,
        )
