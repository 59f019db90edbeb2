"""Carries out a build. Each call with time to spend is a round: plan, search, train and export."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from hwnas.data.inspection import inspection
from hwnas.events import Event, StageBegan, StageEnded, current_listener, emit, listening, notify
from hwnas.networks.quantized_model import MODEL, QuantizedModel
from hwnas.pipeline.building import fine_tuning
from hwnas.pipeline.building.earlier import epochs_behind, forget_earlier
from hwnas.pipeline.building.machine import Timing, full_executor
from hwnas.pipeline.building.planning import Planner, TooShortError
from hwnas.pipeline.building.request import Request
from hwnas.pipeline.building.segments import PacedSchedule
from hwnas.pipeline.building.strategy import StartingModel, distinct
from hwnas.pipeline.export import exported
from hwnas.pipeline.finished_run import FinishedRun, architecture_of
from hwnas.pipeline.owned_files import earlier_card, output_folder, replaceable
from hwnas.pipeline.preparing import Preparation, Prepared
from hwnas.pipeline.report import write_report
from hwnas.pipeline.search import evaluate, open_run, run_search, why_nothing_was_found
from hwnas.pipeline.setup import Setup, chosen_so_far, network_problem, with_proxy
from hwnas.pipeline.sources import own_sources
from hwnas.pipeline.train import AllFailedError, run_training
from hwnas.runs.events import Built, Chosen, Plan
from hwnas.runs.folder import CONFIG, EARLIER, EXPORT, ChangedError, RunFolder, load_history
from hwnas.runs.identity import digest
from hwnas.runs.scores import standard_error
from hwnas.runs.upgrades import EXPORTED_FILES
from hwnas.runs.winner import FOLDER, Winner
from hwnas.search.budget import Stopwatch
from hwnas.search.loop import Loop
from hwnas.search.racing import require_rungs
from hwnas.spaces import NetworkSpace
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import quoted, write_atomically
from hwnas.support.wording import duration
from hwnas.training.cache import Cache
from hwnas.training.proxy import ProxyEvaluator
from hwnas.training.teacher import TeacherError
from hwnas.trials.trial import Trial, results

DESCRIPTIONS = ".descriptions"
USUAL_OVERRUN = 1.1


def _how_to_go_on(error: BaseException) -> str | None:
    has_said = isinstance(error, HwnasError) or hasattr(error, "__notes__")
    return None if has_said else "The same command resumes the build."


def _ranked(loop: Loop, prior: Trial | None) -> list[Trial]:
    """A search's trials, best first. A short training on few examples is a noisy judge, so a trial
    must lead `prior`, the plan's own choice, by more than one standard error."""
    ranked = (favourites := loop.proposer.favourites(loop.trials)) or results(loop.trials)
    if prior and prior.reward is not None and not favourites:
        enough = prior.reward + (standard_error(prior.interval) if prior.interval else 0)
        ranked.insert(sum((trial.reward or 0.0) > enough for trial in ranked), prior)
    require(ranked := ranked or [*filter(None, [prior])], why_nothing_was_found(loop))
    return ranked


class Builder:
    """Its constructor reads and checks the data. `run` then resumes a round, or begins one."""

    def __init__(self, request: Request, allowed: float, stopwatch: Stopwatch) -> None:
        settings, folder, space = request.settings, request.folder, request.settings.space
        self._settings, self._folder, self._earlier = settings, folder, request.earlier
        self._allowed, self._stopwatch, self._said = allowed, stopwatch, set[str]()
        settings.target  # noqa: B018  (a bad one is refused before the data is read)
        if not isinstance(space, NetworkSpace):
            raise HwnasError(f"build cannot train members of {type(space).__name__}.")
        export = output_folder(folder / EXPORT)
        replaceable(export, EXPORTED_FILES, earlier_card(export, "operators"))
        if settings.begun:
            stopwatch.before = (history := load_history(folder)).seconds
            if unfinished := history.open_round:
                settings.require_keys_of(unfinished, folder)
                require(
                    allowed >= (planned := unfinished.plan.allowed),
                    f"The build in {folder} has planned for --time={planned:g}s. Resume it with "
                    "that time or more.",
                )
        emit(StageBegan("", "plan"))
        self._former_config = (folder / CONFIG).read_bytes() if (folder / CONFIG).exists() else b""
        self._data, sources = request.read()
        self._settings = settings = request.settings
        reader, task = type(settings.data).__name__, type(settings.task).__name__
        notify(f"{inspection(reader, self._data.splits, task)}\n")
        self._sources = sources + own_sources(space)
        require(len(self._data.test_split), "The data has no test examples.")
        earlier = self._earlier.model if self._earlier else None
        self._problem = network_problem(settings, space, self._data, sources, earlier)
        self._planner = Planner(settings, self._data, self._problem, stopwatch, allowed)
        cache = settings.cache_dir or folder / DESCRIPTIONS
        self._descriptions = Cache(cache, settings.cache_max_mb, lazy=True)

    def run(self) -> None:
        (setup, teacher), folder = self._search_setup(), self._folder
        settings = replace(self._settings, teacher=teacher)
        opened = open_run(settings, setup, folder, self._stopwatch, _how_to_go_on, option="--out")
        with ExitStack() as stack:
            try:
                loop, wandb = stack.enter_context(opened)
            except ChangedError as error:
                raise HwnasError(
                    f"{error.change} Undo that to resume it, or choose another --out."
                    + f" With --from={quoted(folder)}, that starts from this run's model."
                    * Winner.exists(folder)
                ) from None
            journal = loop.folder
            assert journal is not None
            if ready := self._resumed(journal) or self._planned(journal, setup, teacher):
                self._carry_out(loop, journal, setup, ready)
            loop.stopped = loop.stopped or "the build went on to its full training"
            card = self._export()
            scores = {key: card[key] for key in ("architecture", "accuracy_int8", "accuracy_float")}
            wandb.delivered(scores | card["costs"])
            self._end_round(journal)
        shutil.rmtree(folder / DESCRIPTIONS, ignore_errors=True)
        notify(f"Wrote {write_report([folder])}.")
        if ready:
            notify(
                f"The run took {duration(self._stopwatch.seconds)} of {duration(self._allowed)}."
            )

    def _search_setup(self) -> tuple[Setup[ProxyEvaluator], str | None]:
        """The search's setup and its teacher, which stays the one that the run began with."""
        settings, begun, earlier = self._settings, self._settings.begun, self._earlier
        chosen = chosen_so_far(settings)
        if begun:
            teacher = begun.settings.get("teacher")
        else:
            self._planner.require_time()
            teacher = self._planner.teacher(
                self._descriptions, earlier.teacher if earlier else None
            )
            if earlier:
                chosen = earlier.handed_on(chosen, self._data.dataset.class_names)
        try:
            with self._preparing(chosen, teacher) as preparation:
                setup = with_proxy(
                    settings,
                    self._problem,
                    preparation,
                    self._folder,
                    self._planner.has_time_to_probe,
                )
        except TeacherError as error:
            if not begun:
                raise
            raise HwnasError(
                f"{error.reason} The run began with that teacher. To go on without it, use "
                f"--from={quoted(self._folder)} --teacher=null."
            ) from error
        require_rungs(settings.stopper, setup.evaluator)
        if not begun:
            forget_earlier(self._folder)
            if earlier:
                earlier.keep_in(self._folder)
        return setup, teacher

    @contextmanager
    def _preparing(self, chosen: Chosen, teacher: str | None) -> Iterator[Preparation]:
        """A preparation that repeats no notice, since the search's and the training's are alike."""
        listener, settings = current_listener(), replace(self._settings, teacher=teacher)

        def once(event: Event) -> None:
            if listener is not None and event.text not in self._said:
                self._said.add(event.text)
                listener(event)

        has_time = self._planner.has_time
        with listening(once):
            yield Preparation(
                settings, self._data, chosen, self._sources, has_time, self._descriptions
            )

    def _resumed(self, journal: RunFolder) -> Prepared | None:
        if not (unfinished := journal.history.open_round):
            return None
        plan = unfinished.plan
        emit(StageEnded(f"Resuming at {duration(journal.history.seconds)}.", "plan", plan))
        with self._preparing(plan.chosen, plan.teacher) as preparation:
            return preparation.for_training()

    def _planned(
        self, journal: RunFolder, setup: Setup[ProxyEvaluator], teacher: str | None
    ) -> Prepared | None:
        """Plans a new round. None where the run is built, and has no time for another."""
        settings, rounds, chosen = self._settings, journal.history.rounds, setup.chosen
        earlier, new_keys = self._starting_model(journal.history.trials), []
        for last in rounds[-1:]:
            new_keys = settings.keys_new_since(last.plan)
            is_same = last.plan.recipe == digest(settings.train) and not new_keys
            if last.built and self._allowed <= last.built.allowed and is_same:
                text = "The run is built, so nothing is trained. More --time improves it."
                emit(StageEnded(text, "plan", last.plan))
                return None
            chosen, teacher = last.plan.proven, last.plan.teacher
        if settings.begun and not rounds:  # the call that began it may have been in a hurry
            chosen = replace(chosen, augmentation={})
        try:
            if settings.begun:
                self._planner.require_time(earlier.architecture if earlier and rounds else None)
                teacher = self._planner.teacher(self._descriptions, teacher)
            with self._preparing(chosen, teacher) as preparation:
                ready = preparation.for_training()
            plan = self._planner.plan(ready, setup.evaluator, earlier, teacher)
        except TooShortError as error:
            if not (rounds and Winner.exists(self._folder)):
                raise
            if new_keys:
                write_atomically(self._folder / CONFIG, self._former_config)  # it lacks those keys
                raise HwnasError(
                    f"The run is built, so {', '.join(new_keys)} can act only in another round. "
                    f"{error}"
                ) from None
            emit(StageEnded(f"{error} The model stays as it is.", "plan", rounds[-1].plan))
            return None
        journal.record(plan)
        emit(StageEnded(self._planner.text(plan), "plan", plan))
        return ready

    def _starting_model(self, trials: Sequence[Trial]) -> StartingModel | None:
        if Winner.exists(self._folder):
            winner = Winner.read(self._folder)
            knobs, path = trials[winner.trial].knobs, f"{FOLDER}/{winner.folder}/{MODEL}"
            epochs = epochs_behind(winner)
        elif (earlier := self._earlier) and self._settings.pretrained is None:  # or else a source
            knobs, path, epochs = earlier.knobs, f"{EARLIER}/{MODEL}", earlier.epochs
        else:
            return None
        architecture = QuantizedModel.load(self._folder / path).architecture
        return StartingModel(knobs, architecture, path, epochs)

    def _carry_out(
        self, loop: Loop, journal: RunFolder, setup: Setup[ProxyEvaluator], ready: Prepared
    ) -> None:
        """Searches, unless the round has already begun to train, and then trains."""
        current, begins = journal.history.rounds[-1], None
        if not current.segments:
            plan, strategy = current.plan, self._planner.strategy
            strategy.before_search(plan, len(ready.dataset.train))
            prior = self._search(loop, setup, plan)
            count = self._planner.finalist_count(ready, plan)
            strategy.after_search(loop, plan)
            ranked = [prior] if prior and not plan.search_until else _ranked(loop, prior)
            trials = distinct(ranked)[:count]
            if prior and plan.keeps_choice:
                standard = partial(self._planner.standard_design, ready, plan, setup.evaluator)
                trials = strategy.finalists(loop, ranked, prior, count, standard)
            timing = Timing(plan.step_seconds, plan.finishing_seconds)
            if trials != [prior]:
                networks = [*map(architecture_of, trials)]
                timing = self._planner.timing(ready, plan.batch_size, networks)
            begins = trials, timing
        finishing = partial(self._planner.finishing, ready)
        schedule = PacedSchedule(
            self._settings.train, ready, journal, self._stopwatch, self._allowed, finishing, begins
        )
        trials = [loop.trials[number] for number in current.segments[0].trials]
        executor = full_executor(self._settings, len(trials), ready.dataset)
        try:
            run_training(self._finished(), self._data, trials, schedule, executor)
        except AllFailedError:  # so that the next call may have other keys
            journal.record(Built(self._stopwatch.seconds, 0.0))
            raise

    def _search(self, loop: Loop, setup: Setup[ProxyEvaluator], plan: Plan) -> Trial | None:
        """Runs the plan's search, if it has one. Returns the trial of the network that the plan
        chose without a search, which is scored either way."""
        proposals = loop.history.proposals
        alike = [t for t in loop.trials if t.knobs == plan.knobs and not proposals[t.number].scout]
        prior = next((trial for trial in alike if not trial.probed), None)
        is_alike = setup.chosen.score == "likelihood" or not self._settings.task.has_classes
        is_probed = setup.chosen.probes and is_alike
        if plan.knobs and is_probed and not (prior or plan.search_until):
            loop.stopped = f"there were no short trainings: {plan.reason}"
            return fine_tuning.record_probes(loop, plan.knobs)
        if plan.knobs and not prior:
            prior = loop.offer(plan.knobs, probability=1.0)
        if plan.search_until:
            loop.budget = replace(self._settings.budget, max_time=plan.search_until)
            ending = self._planner.strategy.ending if plan.keeps_choice else None
            with closing(executor := self._settings.new_executor()):
                executor.start(setup.evaluator)
                for note in setup.evaluator.notes:
                    notify(note)
                run_search(loop, executor, self._stopwatch, ending)
        elif prior and prior.status == "pending":
            loop.budget = replace(loop.budget, max_proposals=len(loop.trials))
            with closing(executor := full_executor(self._settings, 1, setup.evaluator.dataset)):
                executor.start(setup.evaluator)
                evaluate(loop, executor)
            loop.stopped = f"there was no search: {plan.reason}"
        return prior

    def _finished(self) -> FinishedRun:
        return FinishedRun(self._folder, data=self._data, settings=self._settings)

    def _export(self) -> Mapping[str, Any]:
        name = earlier_card(self._folder / EXPORT, "operators").get("name")
        export = exported(self._finished(), name=name)
        notify(f"\n{export}")
        return export.card

    def _end_round(self, journal: RunFolder) -> None:
        if current := journal.history.open_round:
            now, planned = self._stopwatch.seconds, current.plan.allowed
            # More time that came during the last segment is still to be spent.
            filled = self._allowed if now > USUAL_OVERRUN * planned else planned
            journal.record(Built(now, filled))
