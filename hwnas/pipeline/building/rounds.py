"""Carries out a build. Each call with time to spend is a round: plan, search, train and export."""

import shutil
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import yaml

from hwnas.api.inspecting import inspection
from hwnas.api.reporting import report
from hwnas.api.run import EXPORT
from hwnas.api.training import USED
from hwnas.architecture import Architecture
from hwnas.data.foreign import as_reader
from hwnas.pipeline.building.earlier import epochs_behind, forget_earlier
from hwnas.pipeline.building.keys import BuildKeys
from hwnas.pipeline.building.machine import Timing, full_executor
from hwnas.pipeline.building.planning import WHICH_EPOCHS, Inheritance, Planner, TooShortError
from hwnas.pipeline.building.request import Request
from hwnas.pipeline.building.segments import TimedTraining
from hwnas.pipeline.export import exported
from hwnas.pipeline.finalists import AllFailedError, locked
from hwnas.pipeline.finished_run import FinishedRun, architecture_of
from hwnas.pipeline.owned_files import earlier_card, output_folder, replaceable
from hwnas.pipeline.preparing import Preparation, Prepared
from hwnas.pipeline.searcher import Searcher, why_nothing_was_found
from hwnas.pipeline.setup import Setup, chosen_so_far, network_problem, with_proxy
from hwnas.pipeline.winner import pick_winner
from hwnas.runs.events import Built, Chosen, Plan
from hwnas.runs.folder import CONFIG, EARLIER, ChangedError, load_history
from hwnas.runs.identity import digest
from hwnas.runs.scores import standard_error
from hwnas.runs.upgrades import EXPORTED_FILES
from hwnas.runs.winner import FOLDER, Winner
from hwnas.search.budget import Stopwatch
from hwnas.search.loop import Loop
from hwnas.search.racing import require_rungs
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import quoted, write_atomically
from hwnas.support.wording import duration
from hwnas.tracking.progress import ProgressEvents
from hwnas.training.cache import Cache
from hwnas.training.proxy import ProxyEvaluator
from hwnas.training.teacher import WITHOUT
from hwnas.training.trained import MODEL, TrainedModel
from hwnas.trials.trial import Trial, cost_text, main_costs, results

DESCRIPTIONS = ".descriptions"
USUAL_OVERRUN = 1.1


def _how_to_go_on(error: BaseException) -> str | None:
    has_said = isinstance(error, HwnasError) or hasattr(error, "__notes__")
    return None if has_said else "The same command resumes the build."


class Builder:
    def __init__(self, request: Request, allowed: float, stopwatch: Stopwatch) -> None:
        self._request, self._allowed, self._stopwatch = request, allowed, stopwatch
        self._config, self._folder, self._begun = request.config, request.folder, request.begun
        config, earlier = self._config, request.earlier
        self._searcher, space = Searcher(config, self._folder, "--out"), config.build("space")
        self._keys, self._said = BuildKeys(config, self._searcher, self._folder), set[str]()
        target, _ = config.build("target"), config.build("executor")
        require(space.builds_networks, f"build cannot train members of {type(space).__name__}.")
        export = output_folder(self._folder / EXPORT)
        replaceable(export, EXPORTED_FILES, earlier_card(export, "operators"))
        if self._begun:
            stopwatch.before = (history := load_history(self._folder)).seconds
            if unfinished := history.open_round:
                self._keys.require_those_of(unfinished)
                self._require_planned_time(unfinished.plan)
        module = config.build("data")
        self._data = as_reader(module, self._begun, earlier.examples if earlier else None)
        print(inspection(type(module).__name__, self._data.splits), end="\n\n", flush=True)
        require(len(self._data.test_split), "The data has no test examples.")
        self._problem = network_problem(config, space, target, self._data)
        self._planner = Planner(config, self._data, self._problem, stopwatch, allowed)
        cache = config.values.cache_dir or self._folder / DESCRIPTIONS
        self._descriptions = Cache(cache, config.values.cache_max_mb, lazy=True)

    def run(self) -> None:
        setup, folder = self._search_setup(), self._folder
        with ExitStack() as stack:
            try:
                loop = stack.enter_context(
                    self._searcher.opened(setup, self._stopwatch, print, _how_to_go_on)
                )
            except ChangedError as error:
                raise HwnasError(
                    f"{error.change} Undo that to resume it, or choose another --out."
                    + f" With --from={quoted(folder)}, that starts from this run's model."
                    * Winner.exists(folder)
                ) from None
            if ready := self._resumed(loop) or self._planned(loop, setup):
                self._carry_out(loop, setup, ready)
            loop.stopped = loop.stopped or "the build went on to its full training"
            self._deliver(loop)
        shutil.rmtree(folder / DESCRIPTIONS, ignore_errors=True)
        print(f"Wrote {report(folder)}.")
        if ready:
            print(f"The run took {duration(self._stopwatch.seconds)} of {duration(self._allowed)}.")

    def _search_setup(self) -> Setup[ProxyEvaluator]:
        """A run's search keeps the teacher that it began with."""
        config, begun, earlier = self._config, self._begun, self._request.earlier
        chosen = chosen_so_far(config, begun)
        if begun:
            teacher = begun.settings.get("teacher")
        else:
            self._planner.require_time()
            teacher = self._planner.teacher(
                self._descriptions, earlier.teacher if earlier else None
            )
            chosen = (
                earlier.handed_on(chosen, self._data.dataset.class_names) if earlier else chosen
            )
        try:
            preparation = self._preparation(chosen, teacher)
            setup = with_proxy(config, self._problem, preparation, self._searcher.rungs)
        except HwnasError as error:
            if not (begun and WITHOUT in str(error)):
                raise
            raise HwnasError(
                f"{str(error).replace(WITHOUT, '').strip()} The run began with that teacher. To "
                f"go on without it, use --from={quoted(self._folder)} --teacher=null."
            ) from error
        require_rungs(self._searcher.stopper, setup.evaluator)
        if not begun:
            forget_earlier(self._folder)
            if earlier:
                earlier.keep_in(self._folder)
        return setup

    def _preparation(self, chosen: Chosen, teacher: str | None) -> Preparation:
        self._config.settle("teacher", teacher)
        has_time, descriptions = self._planner.has_time, self._descriptions
        return Preparation(self._config, self._data, chosen, self._say, has_time, descriptions)

    def _say(self, message: str) -> None:
        """The search and the training are prepared alike, and need not both say how."""
        if message not in self._said:
            self._said.add(message)
            print(message, flush=True)

    def _require_planned_time(self, plan: Plan) -> None:
        require(
            self._allowed >= plan.allowed,
            f"The build in {self._folder} has planned for --time={plan.allowed:g}s. Resume it "
            "with that time or more.",
        )

    def _resumed(self, loop: Loop) -> Prepared | None:
        if not (unfinished := loop.history.open_round):
            return None
        plan = unfinished.plan
        print(f"Resuming at {duration(loop.history.seconds)}.")
        return self._preparation(plan.chosen, plan.teacher).for_training()

    def _planned(self, loop: Loop, setup: Setup[ProxyEvaluator]) -> Prepared | None:
        """None where the run is built, and has no time for another round."""
        rounds, chosen, teacher = loop.history.rounds, setup.chosen, self._config.values.teacher
        earlier, new_keys = self._inheritance(loop), []
        for last in rounds[-1:]:
            new_keys = self._keys.new_since(last.plan)
            is_same = last.plan.recipe == digest(self._config.build("train")) and not new_keys
            if last.built and self._allowed <= last.built.allowed and is_same:
                print("The run is built, so nothing is trained. More --time improves it.")
                return None
            chosen, teacher = last.plan.proven, last.plan.teacher
        if self._begun and not rounds:  # the call that began it may have been in a hurry
            chosen = replace(chosen, augmentation={})
        try:
            if self._begun:
                self._planner.require_time(earlier.architecture if earlier and rounds else None)
                self._config.settle("teacher", self._keys.teacher)
                teacher = self._planner.teacher(self._descriptions, teacher)
            ready = self._preparation(chosen, teacher).for_training()
            plan = self._planner.plan(
                ready, setup.evaluator, earlier, self._keys.steering_a_search()
            )
        except TooShortError as error:
            if not (rounds and Winner.exists(self._folder)):
                raise
            if new_keys:
                stored = yaml.safe_dump(self._searcher.stored, sort_keys=False)
                write_atomically(self._folder / CONFIG, stored)  # without the refused keys
                raise HwnasError(
                    f"The run is built, so {', '.join(new_keys)} can act only in another round. "
                    f"{error}"
                ) from None
            print(f"{error} The model stays as it is.")
            return None
        loop.record(plan, durable=True)
        self._show(plan)
        return ready

    def _inheritance(self, loop: Loop) -> Inheritance | None:
        if Winner.exists(self._folder):
            winner = Winner.read(self._folder)
            knobs, path = loop.trials[winner.trial].knobs, f"{FOLDER}/{winner.folder}/{MODEL}"
            epochs = epochs_behind(winner)
        elif earlier := self._request.earlier:
            knobs, path, epochs = earlier.knobs, f"{EARLIER}/{MODEL}", earlier.epochs
        else:
            return None
        architecture = TrainedModel.load(self._folder / path).network.architecture
        return Inheritance(knobs, architecture, path, epochs)

    def _show(self, plan: Plan) -> None:
        target, until = self._problem.target, plan.search_until or plan.seconds
        assert target is not None
        runtime = "the C library" if target.back_end().runtime == "c" else "TFLite Micro"
        training = self._allowed - until - plan.finishing_seconds
        search = duration(until - plan.seconds) if plan.search_until else "none"
        inherited = ", from the earlier weights" * bool(plan.start)
        lines = [
            f"The plan, for {runtime} on the {target.board_name or type(target).__name__}:",
            f"  So far  {duration(plan.seconds)} of {duration(self._allowed)}",
            f"  Search  {search}: {plan.reason}",
            f"  Train   {duration(training)}{inherited}",
            f"  Export  {duration(plan.finishing_seconds)}",
        ]
        if keys := ", ".join(self._keys.of_short_trainings()):
            lines.append(f"Only the short trainings that score candidates follow {keys}.")
            lines.append(WHICH_EPOCHS)
        print("", *lines, sep="\n", flush=True)

    def _carry_out(self, loop: Loop, setup: Setup[ProxyEvaluator], ready: Prepared) -> None:
        current = loop.history.rounds[-1]
        plan = current.plan
        training = TimedTraining(self._config, ready, loop, self._stopwatch, self._allowed)
        if not current.segments:
            prior = self._search(loop, setup, plan)
            trials = self._finalists(loop, prior)
            timing = Timing(plan.step_seconds, plan.finishing_seconds)
            if trials != [prior]:
                timing = self._planner.timing(
                    ready, plan.batch_size, [*map(architecture_of, trials)]
                )
            training.begin(trials, timing)
        for trial in (loop.trials[number] for number in current.segments[0].trials):
            costs = cost_text({name: trial.costs[name] for name in main_costs(trial.costs)})
            print(f"\nTraining trial {trial.number} ({costs}):\n  {trial.description}", flush=True)
        with locked(self._folder):
            try:
                new, evaluator = training.run(self._folder, partial(self._planner.finishing, ready))
            except AllFailedError:  # so that the next call may have other keys
                loop.record(Built(self._stopwatch.seconds, 0.0), durable=True)
                raise
            winner = pick_winner(
                new, self._finished(), evaluator, self._data, newest_wins_ties=True
            )
        if winner.folder not in {one.folder for one in new}:
            print("The new model does worse on validation, so the earlier one stays.")

    def _search(self, loop: Loop, setup: Setup[ProxyEvaluator], plan: Plan) -> Trial | None:
        """Gives the trial of the choice without a search, which is scored like any other."""
        alike = (trial for trial in loop.trials if trial.knobs == plan.knobs)
        prior = next(
            (trial for trial in alike if not loop.history.proposals[trial.number].scout), None
        )
        if plan.knobs and not prior:
            prior = loop.offer(plan.knobs, probability=1.0)
        if plan.search_until:
            loop.budget = replace(self._searcher.budget, max_time=plan.search_until)
            executor = self._config.build("executor")
            terminal = ProgressEvents(loop.budget, self._stopwatch)
        elif prior and prior.status == "pending":
            loop.budget = replace(loop.budget, max_proposals=len(loop.trials))
            executor, terminal = full_executor(self._config, 1, setup.evaluator.dataset), None
        else:
            return prior
        with closing(executor):
            executor.start(setup.evaluator)
            if terminal:
                print(*setup.evaluator.notes, sep="\n")
                loop.watch(terminal)
            self._searcher.run(loop, executor)
        if not terminal:
            loop.stopped = f"there was no search: {plan.reason}"
        return prior

    def _finalists(self, loop: Loop, prior: Trial | None) -> list[Trial]:
        """A short training on few examples is a noisy judge, so a trial must lead the choice
        without a search by more than one standard error. It also favours quick learners, so that
        choice is trained as well where the plan has left time for it."""
        plan = loop.history.rounds[-1].plan
        if prior and not plan.search_until:
            return [prior]
        ranked = results(loop.trials)
        if prior and prior.reward is not None:
            enough = prior.reward + (standard_error(prior.interval) if prior.interval else 0)
            ranked.insert(sum((trial.reward or 0.0) > enough for trial in ranked), prior)
        distinct: dict[Architecture, Trial] = {}
        for trial in ranked or filter(None, [prior]):
            distinct.setdefault(architecture_of(trial).topology, trial)
        require(distinct, why_nothing_was_found(loop))
        best = [*distinct.items()][: self._config.build("train").top]
        kept = {architecture_of(prior).topology: prior} if prior and plan.keeps_choice else {}
        return [*(kept | dict(best)).values()]

    def _finished(self) -> FinishedRun:
        objects = [pair for pair in self._request.objects if pair[0].startswith(USED)]
        named = sorted(key for key in self._config.named if key.startswith("sure."))
        sure = [(key, self._config.values[key]) for key in named]
        return FinishedRun(self._folder, [*objects, *sure], USED, self._data)

    def _deliver(self, loop: Loop) -> None:
        name = earlier_card(self._folder / EXPORT, "operators").get("name")
        print("", export := exported(self._finished(), name=name), sep="\n")
        card = export.card
        scores = {key: card[key] for key in ("architecture", "accuracy_int8", "accuracy_float")}
        loop.deliver(scores | card["costs"])
        if current := loop.history.open_round:
            now, planned = self._stopwatch.seconds, current.plan.allowed
            # More time that came during the last segment is still to be spent.
            filled = self._allowed if now > USUAL_OVERRUN * planned else planned
            loop.record(Built(now, filled), durable=True)
