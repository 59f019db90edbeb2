"""The one loop: propose, check limits, gate, evaluate, record, feed back.

A result is journalled when it arrives, but fed back in the order of proposal and only when the loop
needs it. The history therefore depends on the seed and the executor's window, and never on timing.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from hwnas.conformal import Bound, Filter, NoFilter
from hwnas.executors.base import Executor
from hwnas.proposers.base import Proposer, View
from hwnas.proposers.problem import Problem
from hwnas.runs.folder import RunFolder
from hwnas.runs.journal import Header, History
from hwnas.runs.summary import Summary, Tally
from hwnas.runs.tracker import Tracker
from hwnas.search.budget import Budget, Watchdog
from hwnas.search.gate import Gate, Verdict
from hwnas.support.errors import HwnasError, require
from hwnas.support.seeding import generator
from hwnas.trials.trial import Choices, Outcome, Trial


@dataclass(frozen=True)
class Storage:
    """Where a run is kept, and what must stay the same for it to resume."""

    folder: str | Path
    settings: Mapping[str, Any]
    fingerprint: str = ""


class Loop:
    def __init__(
        self,
        problem: Problem,
        proposer: Proposer,
        filter: Filter,
        gate: Gate,
        seed: int = 0,
        storage: Storage | None = None,
    ) -> None:
        self.problem, self.proposer, self.seed = problem, proposer, seed
        self.gate = gate.start(filter, seed, proposer.default_warmup)
        proposer.start(View(problem, self._bounds, seed))
        header = Header(
            knobs=[knob.name for knob in problem.space.knobs],
            costs=list(problem.cost_names),
            limits=problem.limits,
            delta=None if isinstance(filter, NoFilter) else filter.delta,
            tau=self.gate.tau,
            warmup=self.gate.warmup,
            audit_rate=self.gate.audit_rate,
            seed=seed,
            features=len(problem.space.features(problem.feasible_example)),
            settings=storage.settings if storage else {},
            data=storage.fingerprint if storage else "",
            delta_is_coverage=filter.delta_is_coverage,
        )
        self.folder = RunFolder(storage.folder, header) if storage else None
        self.history = self.folder.history if self.folder else History(header)
        self.trials, self.tally = self.history.trials, Tally(header)
        self.spent = 0  # evaluations sent out, whatever became of them
        self.stopped: str | None = None
        self._unfed: dict[int, Verdict] = {}
        self._fed_since_proposal: list[int] = []
        self._trackers: list[Tracker] = []
        self._watchdog = Watchdog(self.notice)
        self._blas = ThreadpoolController().select(user_api="blas")

    def open(self, *trackers: Tracker) -> None:
        """Brings every part and tracker up to date with the journal."""
        self._trackers = [*filter(None, [self.folder]), *trackers]
        self._publish()
        with self._one_thread():
            for trial, fed in zip(self.trials, self.history.fed, strict=True):
                for number in fed:
                    self._feed(number)
                self._note(trial, self._stored_verdict(trial))
        for tracker in self._trackers:
            tracker.live(self.tally)

    def run(self, executor: Executor, budget: Budget) -> None:
        """`executor` must have been started. This leaves nothing outstanding."""
        require(
            budget.max_proposals or budget.max_evaluations or self.proposer.ends_by_itself,
            "This search would never end. Set max_proposals or max_evaluations.",
        )
        self.stopped, self._watchdog = None, Watchdog(self.notice, budget.max_failures)
        for trial in self.outstanding:
            executor.submit(trial.number, self.problem.candidate(trial.knobs))
        while not self.stopped:
            if reason := budget.reached(len(self.trials), self.spent):
                self.stopped = reason
            elif self._unfed and (len(self._unfed) >= executor.window or not self._ready):
                oldest = self.trials[next(iter(self._unfed))]
                while oldest.status == "pending":
                    self.record(*executor.collect())
                with self._one_thread():
                    self._feed(oldest.number)
                self._watchdog.result(oldest)
            elif (proposal := self.propose()) and proposal.status == "pending":
                executor.submit(proposal.number, self.problem.candidate(proposal.knobs))
        # These are not fed back, so that a larger budget goes on exactly as one long run would.
        for _ in self.outstanding:
            self.record(*executor.collect())

    @property
    def outstanding(self) -> list[Trial]:
        return [self.trials[n] for n in self._unfed if self.trials[n].status == "pending"]

    def feed_finished(self) -> None:
        with self._one_thread():
            for number in [n for n in self._unfed if self.trials[n].status != "pending"]:
                self._feed(number)

    def propose(self) -> Trial | None:
        number = len(self.trials)
        with self._one_thread():
            knobs = self.proposer.ask(generator(self.seed, "proposal", number))
            if knobs is None:
                self.stopped = self.proposer.ending
                return None
            trial, verdict = self._judge(number, knobs)
            encoding = verdict.query.features.tolist() if verdict else []
            features = [(index, value) for index, value in enumerate(encoding) if value]
            if self.folder:
                with self.folder.writing():
                    self.folder.journal.proposal(trial, self._fed_since_proposal, features)
            self.history.append(trial, self._fed_since_proposal, features)
            self._note(trial, verdict)
        self._publish()
        self.stopped = self._watchdog.proposal(trial)
        return trial

    def record(self, number: int, outcome: Outcome) -> None:
        trial, accuracy = self.trials[number], outcome.accuracy
        require(trial.status == "pending", f"Trial {number} is {trial.status} already.")
        finished = replace(
            trial,
            status="failed" if accuracy is None else "evaluated",
            accuracy=accuracy,
            reward=None
            if accuracy is None
            else self.problem.objective.reward(accuracy, trial.costs),
            failure=outcome.failure,
            seconds=round(outcome.seconds, 3),
            trained=outcome.trained,
            cached=outcome.cached,
        )
        if self.folder:
            with self.folder.writing():
                self.folder.journal.result(finished)
        vars(trial).update(vars(finished))
        self._publish()

    def notice(self, message: str) -> None:
        for tracker in self._trackers:
            tracker.notice(message)

    def summary(self) -> Summary:
        summary = Tally(self.history.header, self.trials).summary(self.stopped)
        return replace(summary, tau=self.gate.tau) if summary.tau is None else summary

    def close(self) -> Summary:
        summary = self.summary()
        with ExitStack() as stack:  # each tracker closes, even if another cannot
            for tracker in self._trackers or filter(None, [self.folder]):
                stack.callback(tracker.close, summary)
        return summary

    @property
    def _ready(self) -> bool:
        return self.gate.ready and self.proposer.ready

    def _bounds(self, proposals: Sequence[Choices]) -> list[Bound] | None:
        return self.gate.bounds([self.problem.query(knobs) for knobs in proposals])

    def _judge(self, number: int, knobs: Choices) -> tuple[Trial, Verdict | None]:
        problem = self.problem
        trial = Trial(
            number,
            dict(knobs),
            dict(problem.exact_costs(knobs)),
            "infeasible",
            problem.describe(knobs),
            problem.space.depth(knobs),
            complete=problem.space.next_knob(knobs) is None,
            tau=self.gate.tau,
        )
        if any(trial.costs[name] > limit for name, limit in problem.limits.items()):
            return trial, None
        verdict = self.gate.decide(problem.query(knobs), number, not self.proposer.directed)
        trial.status = "pruned" if verdict.pruned else "pending"
        trial.probability, trial.audited = verdict.probability, verdict.audited
        if bound := verdict.bound:
            trial.bound, trial.prediction, trial.scale = bound.value, bound.prediction, bound.scale
        return trial, verdict

    def _stored_verdict(self, trial: Trial) -> Verdict | None:
        if trial.status == "infeasible":
            return None
        try:
            query, bound = self.problem.query(trial.knobs), None
        except (KeyError, ValueError, TypeError) as error:
            raise HwnasError(
                f"Trial {trial.number} of the journal is not in this space."
            ) from error
        if trial.bound is not None and trial.prediction is not None and trial.scale is not None:
            bound = Bound(query, trial.bound, trial.prediction, trial.tau, trial.scale)
        return Verdict(query, bound, trial.probability, trial.audited, trial.status == "pruned")

    def _note(self, trial: Trial, verdict: Verdict | None) -> None:
        self._fed_since_proposal = []
        self.proposer.note(trial.knobs)
        if verdict:
            self.gate.note(verdict)
        if verdict and not verdict.pruned:
            self._unfed[trial.number] = verdict
            self.spent += 1
        else:
            self.proposer.tell(trial)

    def _feed(self, number: int) -> None:
        self.gate.learn(self._unfed.pop(number), self.trials[number].reward)
        self.proposer.tell(self.trials[number])
        self._fed_since_proposal.append(number)

    def _publish(self) -> None:
        while (number := self.tally.counts["proposed"]) < len(self.trials):
            if self.trials[number].status == "pending":
                return
            self.tally.add(self.trials[number])
            for tracker in self._trackers:
                tracker.trial(self.trials[number], self.tally)

    @contextmanager
    def _one_thread(self) -> Iterator[None]:
        """The models are small: more threads would take the workers' cores and vary the digits."""
        with self._blas.limit(limits=1):
            yield
