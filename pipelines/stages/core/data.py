"""Where a run's data is: plain data by its name in `inputs`, and outputs by the processing job that makes them."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from pipelines.asl.expressions import Expr, Variable
from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.uploads import LocalData
from pipelines.specs.jobs.processing_job import Output, ProcessingJob
from pipelines.specs.jobs.references import Located, Reference
from pipelines.stages.core.flow import Scope
from pipelines.stages.core.processing import FinishedJob, run_processing_job
from pipelines.stages.core.run_input import EACH_KEY, InputCheck, for_each_key, is_object, value_check
from pipelines.stages.core.variables import INPUT, RELEASE

if TYPE_CHECKING:
    from pipelines.stages.core.builder import Builder

GIVEN_INPUTS = INPUT.get("inputs")
EARLIER_RUN = Variable("earlier_run")
"""For a `from_job` run: the `inputs` and `steps` that it takes from the run that trained the job."""
RUN_INPUTS = Expr("$merge([<<earlier>>.inputs, <<given>>])", earlier=EARLIER_RUN, given=GIVEN_INPUTS)


class RunData:
    def __init__(self, flow: "Builder") -> None:
        self._flow = flow
        self.names: dict[str, str] = {}
        """The data that a run's `inputs` may replace."""
        self.more_names: list[Expr] = []
        """Lists of such names that are only known once the run has started."""
        self.names_without_training: set[str] = set()
        """Those that a run which trains nothing still reads."""
        self.channel_names: set[str] = set()
        """Those that the template's own training job reads."""
        self.readable: list[str] = []
        """Prefixes under which a run may find data or code that the template does not name."""
        self.other_code: list[str] = []
        """Of jobs that shape the model, beside the template's own and the processing jobs."""
        flow.declare(EARLIER_RUN, {"inputs": {}, "steps": []})
        self._addresses = flow.variable("data addresses")
        self._outputs: list[Output] = []
        self._after_shortcuts: list[ProcessingJob] = []
        self.jobs: list[ProcessingJob] = []
        self._for_training: list[ProcessingJob] = []
        self._after_jobs: list[tuple[Scope, Callable[[], None]]] = []
        self._has_place = self._is_filled = False

    def add_name(self, name: str, uri: str) -> None:
        known = self.names.setdefault(name, uri)
        if _address(known) != _address(uri):
            raise InvalidTemplate(
                f"The name {name!r} stands for {_address(known)} and for {_address(uri)}. A run's inputs "
                "replace data by its name, so rename one of them."
            )

    def locate(self, name: str, source: str, *, for_training: bool = False) -> Expr:
        """The S3 URI of an expression, of a job's output, or of plain data that a run may replace under `name`.

        A job that only `for_training` needs is skipped by a run that trains nothing.
        """
        if isinstance(source, Expr | Located):
            return source if isinstance(source, Expr) else Expr("<<uri>>", uri=source.expression)
        if isinstance(source, Output):
            self._outputs.append(source)
            self.require(source.job, for_training=for_training)
            return FinishedJob(source.job.name, source.job).output(source.name)
        self.add_name(name, source)
        if not for_training and not self._is_filled:
            self.names_without_training.add(name)
        self._flow.initial_values.setdefault(self._addresses, {})[name] = source
        return Expr("$merge([<<own>>, <<given>>])", own=self._addresses, given=RUN_INPUTS).get(name)

    def require(self, job: ProcessingJob, *, for_training: bool = False) -> None:
        """Have the run include a job, once, and the jobs that it depends on."""
        if self._is_filled:
            return
        self.run_jobs_here()
        for each in _in_order(job, ()):
            if any(other.name == each.name and other is not each for other in self.jobs):
                raise InvalidTemplate(f"Two processing jobs are called {each.name!r}. Give one another name.")
            self.jobs += [] if each in self.jobs else [each]
            if for_training:
                self._for_training.append(each)
            else:
                self._after_shortcuts.append(each)
                self.names_without_training.update(
                    name for name, uri in each.inputs.items() if not isinstance(uri, Reference)
                )

    def names_for_training(self) -> set[str]:
        """All but those that only evaluations read."""
        shaping = {
            name
            for job in self._for_training
            for name, uri in job.inputs.items()
            if not isinstance(uri, Reference)
        }
        return {*self.names} - self.names_without_training | shaping | self.channel_names

    @property
    def shared_jobs(self) -> dict[str, list[str]]:
        """The jobs that both the training and a later stage depend on, each with the plain data that it comes from."""
        shared = [job for job in self._for_training if job in self._after_shortcuts]
        return {
            job.name: [
                name
                for each in _in_order(job, ())
                for name, uri in each.inputs.items()
                if not isinstance(uri, Reference)
            ]
            for job in shared
        }

    @property
    def fixed_outputs(self) -> list[str]:
        """The addresses that the user gave to the outputs of jobs that the training depends on."""
        return [uri for job in self._for_training for uri in job.outputs.values() if uri]

    def run_jobs_here(self) -> None:
        """The first call fixes where all processing jobs run, also those that later stages refer to."""
        if not self._has_place:
            self._has_place = True
            self._flow.later(self._add_jobs)

    def after_jobs(self, add_states: Callable[[], None]) -> None:
        """Adds states between the processing jobs and the training. A run that trains nothing passes them too."""
        self.run_jobs_here()
        self._after_jobs.append((self._flow.scope, add_states))

    def checks(self) -> list[InputCheck]:
        known = Expr("[$distinct(<<names>>)]", names=[*self.names, *self.more_names])
        listed = Expr('$count(<<known>>) = 0 ? "none." : $join(<<known>>, ", ") & "."', known=known)
        uri = GIVEN_INPUTS.get(EACH_KEY)
        is_uri = Expr('$type(<<uri>>) = "string" and $length(<<uri>>) <= 1024', uri=uri)
        return [
            value_check("inputs", is_object(GIVEN_INPUTS), 'Give an object, as in {"train": "s3://b/new/"}.'),
            for_each_key(
                GIVEN_INPUTS, ~EACH_KEY.is_in(known), "The pipeline has no S3 channel", "It has: ", listed
            ),
            for_each_key(
                GIVEN_INPUTS,
                ~(is_uri & uri.matches_whole(r"s3:\/\/[^\/\s]+(\/.*)?")),
                "There is no S3 URI for the channel",
                "Give one such as s3://bucket/folder/.",
            ),
            *(
                for_each_key(
                    GIVEN_INPUTS,
                    shortcut.applies
                    & ~EACH_KEY.is_in(sorted(self.names_without_training) * shortcut.needs_data),
                    f"A run with {key} trains nothing, and cannot use the data",
                    "Leave it out of inputs.",
                )
                for key, shortcut in self._flow.inputs.shortcuts.items()
                if self.names_without_training
            ),
        ]

    def _add_jobs(self) -> None:
        flow, self._is_filled = self._flow, True
        self._outputs += [
            each for job in self.jobs for each in job.inputs.values() if isinstance(each, Output)
        ]
        shortcuts = {key: each for key, each in flow.inputs.shortcuts.items() if each.needs_data}
        first = [job for job in self.jobs if job in self._after_shortcuts]
        for_training = [job for job in self.jobs if job not in first]
        start, after_jobs = flow.next(), flow.label()
        for job in first:
            self._add_job(job)
        if shortcuts and for_training and (first or self._after_jobs):
            is_needed = flow.choice("Does the run need training data?")
            for key, shortcut in shortcuts.items():
                is_needed.when(shortcut.applies, after_jobs, key)
            is_needed.otherwise(flow.next())
        for job in for_training:
            self._add_job(job)
        flow.place(after_jobs)
        for scope, add_states in self._after_jobs:
            with flow.within(scope):
                add_states()
        if shortcuts and (first or self._after_jobs):
            trains = flow.choice("Does the run train?")
            for key, shortcut in shortcuts.items():
                trains.when(shortcut.applies, shortcut.route, key)
                shortcut.route = start
            trains.otherwise(flow.next())

    def _add_job(self, job: ProcessingJob) -> None:
        needed = list(dict.fromkeys(each.name for each in self._outputs if each.job is job))
        flow, done = self._flow, self._flow.label()
        with flow.within(Scope(f"ProcessingJob {job.name!r}")):
            if job.name in self.shared_jobs and "from_job" in flow.inputs.shortcuts:
                step = Expr("<<earlier>>.steps[name = <<name>>][-1]", earlier=EARLIER_RUN, name=job.name)
                steps = Expr("[<<release.steps>>, <<step>>]", release=RELEASE, step=step.updated(cached=True))
                was_run = flow.choice(f"Has the earlier run done {job.name}?")
                was_run.when(step.exists(), done.assigning({RELEASE: RELEASE.updated(steps=steps)}), "yes")
                was_run.otherwise(flow.next())
            run_processing_job(
                flow, f"Process {job.name}", job, {}, step=job.name, not_empty=needed, may_cache=True
            )
        flow.place(done)


def _in_order(job: ProcessingJob, waiting: tuple[ProcessingJob, ...]) -> Iterator[ProcessingJob]:
    if job in waiting:
        cycle = " → ".join(each.name for each in (*waiting[waiting.index(job) :], job))
        raise InvalidTemplate(f"These jobs wait for each other's outputs, in a cycle: {cycle}.")
    for earlier in dict.fromkeys(each.job for each in job.inputs.values() if isinstance(each, Output)):
        yield from _in_order(earlier, (*waiting, job))
    yield job


def _address(uri: str) -> str:
    return str(uri.path if isinstance(uri, LocalData) else uri)
