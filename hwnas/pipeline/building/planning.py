"""Measures the machine, and decides what a round trains and how it splits its time."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from importlib.util import find_spec

from hwnas.architecture import Architecture
from hwnas.architecture.graph import lower
from hwnas.config.building import BuildSettings
from hwnas.data.augmentation import Augmentation
from hwnas.data.base import DataReader
from hwnas.data.dataset import Dataset
from hwnas.events import listening, notify
from hwnas.pipeline.building import estimates, fine_tuning
from hwnas.pipeline.building.from_scratch import FromScratch
from hwnas.pipeline.building.machine import Timer, Timing, timed_finishing, timer
from hwnas.pipeline.building.strategy import Lengths, StartingModel, Strategy
from hwnas.pipeline.preparing import Prepared
from hwnas.proposers.problem import Problem
from hwnas.runs.events import Plan
from hwnas.runs.identity import digest
from hwnas.search.budget import Stopwatch
from hwnas.spaces.transfer import Transfer
from hwnas.support.cores import cores
from hwnas.support.errors import HwnasError, missing_extra
from hwnas.support.wording import duration
from hwnas.training.cache import Cache
from hwnas.training.data import fitted_batch_size, steps_an_epoch
from hwnas.training.full import FullTraining
from hwnas.training.inheritance import inherited_share
from hwnas.training.proxy import ProxyEvaluator
from hwnas.training.recipe import Recipe
from hwnas.training.teacher import WITHOUT, Teacher, TeacherError
from hwnas.training.teacher_targets import can_be_taught, teaching_seconds
from hwnas.trials.trial import Choices

TEACHER = "facebook/dinov2-small"
TEACHER_FROM_S = 150.0  # loading one takes a good part of less
TEACHER_SLACK = 0.9  # of the time of one that was asked for, which preparing gets on top
TRIALS_S, PROBING_SHARE = 15.0, 0.07
FEWEST_STEPS = 600  # of the smallest network, with its proxy's
SMALL_BATCH, SMALL_BATCH_BELOW_S = 64, 600.0
LEAST_INHERITED = 0.2  # of the weights
WHICH_EPOCHS = "The length of the full training is train.epochs."
FORCED_SHARE, MOST_FORCED = 0.5, 0.9
WORKERS_GAIN = 0.45  # on n cores, n workers train n to this power more than one with n threads


class TooShortError(HwnasError):
    """The time that is left does not suffice for a round."""


class Planner:
    """Plans within the `allowed` seconds. Its `strategy` has all that differs between fine-tuning
    and training from scratch. `hurried` says that time cut a preparation short."""

    def __init__(
        self,
        settings: BuildSettings,
        data: DataReader,
        problem: Problem,
        stopwatch: Stopwatch,
        allowed: float,
    ) -> None:
        self._settings, self._data, self._problem = settings, data, problem
        self._stopwatch, self._allowed, self._preparing_until = stopwatch, allowed, allowed
        self._train, self._probing_until = settings.train, allowed
        space = problem.space
        has_cuts = isinstance(space, Transfer) and any(space.fitting(problem.is_feasible))
        strategy = fine_tuning.FromPretrained if has_cuts else FromScratch
        self.strategy: Strategy = strategy(problem, stopwatch, allowed)
        self.hurried = False

    @property
    def _left(self) -> float:
        return self._allowed - self._stopwatch.seconds

    def require_time(self, model: Architecture | None = None) -> None:
        """Refuses a time that is too short to train the run's `model`, or else the smallest
        network, with the plainest recipe. It also sets the time that preparing may take."""
        recipe = replace(self._settings.recipe, augmentation=Augmentation())
        with self._timer(self._data.dataset, recipe, SMALL_BATCH) as timed:
            least = timed(model or self._problem.architecture(self.strategy.smallest))
        what = "a better model" if model else "the smallest model"
        self._require(least.for_steps(FEWEST_STEPS), what)
        share = self.strategy.preparing_share
        self._preparing_until = self._stopwatch.seconds + share * (self._left - least.finishing)
        self._probing_until = self._stopwatch.seconds + PROBING_SHARE * self._left

    def has_time_to_probe(self) -> bool:
        return self._stopwatch.seconds < self._probing_until

    def _require(self, seconds: float, what: str, advice: str = "") -> None:
        if seconds > self._left:
            enough = 10 * (1 + int(1.15 * (self._stopwatch.seconds + seconds) / 10))
            raise TooShortError(
                f"--time={duration(self._allowed)} is too short for {what} on this data and "
                f"machine. Give it --time={duration(enough)} or more. {advice}".strip()
            )

    def has_time(self, seconds: float) -> bool:
        """Whether a preparation of this length still fits in the plan."""
        fits = self._stopwatch.seconds + seconds <= self._preparing_until
        self.hurried |= not fits
        return fits

    def teacher(self, cache: Cache, earlier: str | None) -> str | None:
        """Chooses the teacher: the one that was asked for, or else, if there is time for it, the
        `earlier` round's or the usual one."""
        dataset, is_fixed = self._data.dataset, self._settings.fixes_teacher
        name = self._settings.teacher if is_fixed else earlier or TEACHER
        if name is None or not (can_be_taught(dataset) and self._settings.task.has_classes):
            return name if is_fixed else None
        if is_fixed or self._data.unlabelled:
            seconds = self._teacher_seconds(name, cache) + TRIALS_S
            self._require(seconds / MOST_FORCED, f"the teacher {name}", WITHOUT)
            self._preparing_until += TEACHER_SLACK * seconds
            return name
        if not find_spec("transformers"):
            notify(f"No teacher, though one may help. {missing_extra('A teacher', 'teacher')}")
            return None
        try:
            is_worth_loading = earlier or self._left >= TEACHER_FROM_S
            if is_worth_loading and self.has_time(self._teacher_seconds(name, cache) + TRIALS_S):
                return name
            notify("No teacher: it would take too much of this time.")
        except HwnasError as error:
            notify(f"No teacher. {error.reason if isinstance(error, TeacherError) else error}")
        return None

    def _teacher_seconds(self, name: str, cache: Cache) -> float:
        teacher, devices = Teacher(name), self._settings.recipe.trainer.devices
        with listening(None):  # the preparation reads them again, and reports on them
            dataset = replace(self._data.dataset, unlabelled=self._data.read_unlabelled())
        return teaching_seconds(dataset, teacher, cache, devices)

    def plan(
        self,
        ready: Prepared,
        proxy: ProxyEvaluator,
        earlier: StartingModel | None,
        teacher: str | None,
    ) -> Plan:
        train, strategy = self._batched(ready.dataset), self.strategy
        lengths = _lengths(ready, train, proxy)
        with self._timer(ready.dataset, ready.recipe, train.batch_size) as timed:
            knobs, earlier, pace = choice = strategy.choose(timed, lengths, earlier)
            timing = timed(architecture := self._problem.architecture(knobs or strategy.smallest))
        available = self._left - timing.finishing
        if self._settings.fixes_proxy:
            least = timing.for_steps(lengths.proxy + estimates.FEWEST_TUNING_STEPS)
            self._require(least, "a proxy training of this length", WHICH_EPOCHS)
        candidate = lengths.proxy * timing.step / cores() ** WORKERS_GAIN
        asked_search = self._asked_search(available, knobs is None)
        seconds, reason = asked_search or strategy.search_seconds(
            choice, lengths, available, timing.step, candidate
        )
        if train.epochs:
            training = train.top * lengths.full * timing.step
            asked = self._settings.budget.max_time or 0
            self._require(timing.finishing + training + asked, f"train.epochs={train.epochs}")
            seconds = min(seconds, available - training)
        start, inherited, now = None, 0.0, self._stopwatch.seconds
        stored = ready.dataset.train
        if earlier and stored.kind.offers(stored.shape, earlier.architecture.task.input_shape):
            share = inherited_share(lower(earlier.architecture), lower(architecture))
            if share >= LEAST_INHERITED:
                start, inherited = earlier.path, share * earlier.epochs
        if earlier and not start:
            notify("Too few of the earlier weights fit the new network, so it starts afresh.")
        return Plan(
            seconds=now,
            allowed=self._allowed,
            teacher=teacher,
            choices=asdict(ready.chosen),
            hurried=self.hurried,
            recipe=digest(self._train),
            knobs=knobs,
            start=start,
            inherited_epochs=inherited,
            search_until=now + seconds if seconds else None,
            reason=reason,
            batch_size=train.batch_size,
            step_seconds=timing.step,
            finishing_seconds=timing.finishing,
            eases_rate=bool(start) and train.lr is None,
            keeps_choice=not asked_search,
            pace=pace,
        )

    def standard_design(self, ready: Prepared, plan: Plan, proxy: ProxyEvaluator) -> Choices | None:
        """The network from scratch to train in the time that is left, unless the plan goes on from
        an earlier model."""
        if plan.start:
            return plan.knobs
        lengths = _lengths(ready, replace(self._train, batch_size=plan.batch_size), proxy)
        strategy = FromScratch(self._problem, self._stopwatch, self._allowed)
        with self._timer(ready.dataset, ready.recipe, plan.batch_size) as timed:
            return strategy.choose(timed, replace(lengths, proxy=0), None).knobs

    def text(self, plan: Plan) -> str:
        target, until = self._problem.target, plan.search_until or plan.seconds
        assert target is not None
        runtime = "the C library" if target.back_end().runtime == "c" else "TFLite Micro"
        training = self._allowed - until - plan.finishing_seconds
        search = duration(until - plan.seconds) if plan.search_until else "none"
        inherited = ", from the earlier weights" * bool(plan.start)
        lines = [
            f"\nThe plan, for {runtime} on the {target.board_name or type(target).__name__}:",
            f"  So far  {duration(plan.seconds)} of {duration(self._allowed)}",
            f"  Search  {search}: {plan.reason}",
            f"  Train   {duration(training)}{inherited}",
            f"  Export  {duration(plan.finishing_seconds)}",
        ]
        if keys := ", ".join(self._settings.short_training_keys):
            lines.append(f"Only the short trainings that score candidates follow {keys}.")
            lines.append(WHICH_EPOCHS)
        return "\n".join(lines)

    def timing(self, ready: Prepared, batch_size: int, finalists: Sequence[Architecture]) -> Timing:
        """The summed timings of finalists that train one after the other."""
        with self._timer(ready.dataset, ready.recipe, batch_size) as timed:
            return Timing(*map(sum, zip(*map(timed, finalists), strict=True)))

    def finalist_count(self, ready: Prepared, plan: Plan) -> int:
        """How many of a search's favourites there is time to train in full."""
        is_free = plan.search_until and not (self._settings.fixes_top or self._train.epochs)
        own = self.strategy.finalist_count(plan, ready.dataset) if is_free else None
        return own or self._train.top

    def finishing(self, ready: Prepared, finalists: Sequence[Architecture]) -> float:
        sizes = self._sizes(ready.dataset)
        return sum(timed_finishing(architecture, sizes) for architecture in finalists)

    def _batched(self, dataset: Dataset) -> FullTraining:
        if self._settings.fixes_batch_size:
            return self._train
        train = self._train.with_batches_for(len(dataset.train) + len(dataset.unlabelled or ()))
        is_short = self._left < SMALL_BATCH_BELOW_S and not train.epochs
        return replace(train, batch_size=min(train.batch_size, SMALL_BATCH)) if is_short else train

    def _asked_search(self, available: float, lacks_start: bool) -> tuple[float, str] | None:
        """The seconds of a search that the settings ask for, and why. None if they ask for none."""
        budget = self._settings.budget
        if seconds := budget.max_time:
            self._require(self._left - available + seconds / MOST_FORCED, "a search of max_time")
            return seconds, "max_time asks for it"
        reasons = {
            "max_evaluations asks for it": budget.max_evaluations,
            "max_proposals asks for it": budget.max_proposals,
            "train.top asks for it": self._train.top > 1,
            **{f"{key} asks for it": True for key in self._settings.search_keys},
            "the objective weighs costs": self._problem.objective.cost_names
            or not self._problem.objective.is_additive,
            "this space has no known start that fits": lacks_start,
        }
        reason = next((reason for reason, holds in reasons.items() if holds), None)
        is_counted = budget.max_evaluations or budget.max_proposals
        share = FORCED_SHARE if is_counted else estimates.MOST_SEARCHED
        return (share * available, reason) if reason else None

    def _timer(
        self, dataset: Dataset, recipe: Recipe, batch_size: int
    ) -> AbstractContextManager[Timer]:
        return timer(self._settings, dataset, recipe, batch_size, self._sizes(dataset))

    def _sizes(self, dataset: Dataset) -> estimates.Sizes:
        lengths = len(dataset.train), len(dataset.validation), len(self._data.test_split)
        target = self._problem.target
        in_c = target is not None and target.back_end().runtime == "c"
        return estimates.Sizes(*lengths, dataset.teaching is not None, in_c)


def _lengths(ready: Prepared, train: FullTraining, proxy: ProxyEvaluator) -> Lengths:
    examples = len(ready.dataset.train)
    batch_size = fitted_batch_size(examples, train.batch_size)
    full_epochs = train.resolved(ready.recipe, examples, {}).epochs or 0
    return Lengths(
        examples=examples,
        batch_size=batch_size,
        full=full_epochs * steps_an_epoch(examples, train.batch_size),
        is_fixed=bool(train.epochs),
        usual=estimates.wanted_examples(examples) / batch_size,
        proxy=proxy.examples_shown / batch_size,
        choosers=proxy.dataset.validation.group_count,
    )
