"""The one state machine of a search: propose, check limits, gate, record, feed back.

`ask` moves it on and `tell` gives it a result. `fit`, ask and tell, replay and the Optuna gate
differ only in where those results come from. A result is journalled when it arrives. With an
executor it is fed back in the order of proposal and only when it is needed, so the history depends
on the seed and the executor's window, and never on timing.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from threadpoolctl import ThreadpoolController

from hwnas.conformal import Bound, Filter
from hwnas.executors.base import Executor
from hwnas.proposers.base import Proposer, View
from hwnas.proposers.problem import Problem
from hwnas.runs.events import Header, Proposal, Result
from hwnas.runs.folder import RunFolder, Storage
from hwnas.runs.journal import History
from hwnas.runs.summary import Summary, Tally
from hwnas.runs.tracker import Tracker
from hwnas.search.budget import Budget, Watchdog
from hwnas.search.gate import Gate, Verdict
from hwnas.search.resume import require_same_problem, stored_verdict
from hwnas.support.errors import require
from hwnas.support.seeding import generator
from hwnas.trials.trial import Choices, Outcome, Trial


class Loop:
    """Making one with a `storage` that holds a run brings every part up to date with it."""

    def __init__(
        self,
        problem: Problem,
        proposer: Proposer,
        filter: Filter,
        gate: Gate,
        seed: int = 0,
        budget: Budget | None = None,
        storage: Storage | None = None,
    ) -> None:
        self.problem, self.proposer, self.seed = problem, proposer, seed
        self.budget = budget or Budget()
        parts: dict[str, object] = {"seed": seed, "proposer": proposer, "filter": filter}
        parts |= {"gate": gate, "space": problem.space, "objective": problem.objective}
        parts |= ({"target": problem.target} if problem.target else {}) | {"limits": problem.limits}
        self.gate = gate.start(filter, seed, proposer.default_warmup)
        proposer.start(View(problem, self._bounds, seed))
        header = self._header(filter, storage.data if storage else "")
        self.folder = RunFolder(storage, header, parts) if storage else None
        self.history = self.folder.history if self.folder else History(header)
        self.trials, self.tally = self.history.trials, Tally(header)
        self.spent = 0  # evaluations sent out, whatever became of them
        self.stopped: str | None = None
        self._unfed: dict[int, Verdict] = {}
        self._fed_since_proposal: list[int] = []
        self._known: dict[Hashable, Outcome] = {}
        self._trackers: list[Tracker] = [self.folder] if self.folder else []
        self._watchdog = Watchdog(self.notice, self.budget)
        # The models are small: more threads would take the workers' cores and vary the digits.
        self._blas = ThreadpoolController().select(user_api="blas")
        if self.folder:
            self._restore(self.folder)
        self._interrupted = self.outstanding

    def open(self, *trackers: Tracker) -> None:
        """Brings the folder's files and these trackers up to date."""
        self._trackers += trackers
        self._publish()
        for tracker in self._trackers:
            tracker.live(self.tally)

    def ask(self, window: int | None = None) -> Trial | None:
        """The next trial to evaluate. None if the search has stopped, or needs a result first.

        With a `window`, it waits for the oldest result whenever that many are unfed or a part is
        not ready. Without one, it feeds back whatever has arrived, and waits only if it must."""
        while self._interrupted:
            if (trial := self._interrupted.pop(0)).status == "pending":
                return trial
        with self._blas.limit(limits=1):
            if window is None:
                self._feed_arrived()
            while not self.stopped:
                if reason := self.budget.reached(len(self.trials), self.spent):
                    self.stopped = reason  # nothing more is fed, so a larger budget goes on alike
                elif self._unfed and self._must_wait(window):
                    if (oldest := self.trials[next(iter(self._unfed))]).status == "pending":
                        return None
                    self._feed(oldest.number)
                    self._watchdog.result(oldest)
                elif (proposed := self._propose()) and proposed.status == "pending":
                    return proposed
        return None

    def tell(self, number: int, outcome: Outcome) -> None:
        trial, accuracy = self.trials[number], outcome.accuracy
        require(trial.status == "pending", f"Trial {number} is {trial.status} already.")
        result = Result(
            number,
            "failed" if accuracy is None else "evaluated",
            accuracy,
            None if accuracy is None else self.problem.objective.reward(accuracy, trial.costs),
            outcome.failure,
            round(outcome.seconds, 3),
            outcome.trained,
            outcome.cached,
        )
        self._record(result, durable=outcome.trained)
        self._remember(trial)
        self._publish()

    def offer(self, knobs: Choices, probability: float | None = None) -> Trial:
        """In place of `ask`, for a caller that draws its own candidates. With a `probability`, this
        one was already evaluated elsewhere with that chance, and is not pruned."""
        with self._blas.limit(limits=1):
            self._feed_arrived()
            return self._admit(knobs, probability is None, probability)

    def known_outcome(self, trial: Trial) -> Outcome | None:
        """What an earlier training of the same candidate gave."""
        return self._known.get(trial.candidate.key) if self._known else None

    def run(self, executor: Executor, reuse: bool = True) -> None:
        """Asks and tells to the end, with a started executor. With `reuse`, a repeat takes the
        outcome of the same candidate, and waits for it if that is still running."""
        require(
            self.budget.is_finite or self.proposer.ends_by_itself,
            "This search would never end. Set max_proposals or max_evaluations.",
        )
        repeats: dict[Hashable, list[Trial]] = defaultdict(list)
        running: dict[int, Hashable] = {}

        def send(trial: Trial) -> None:
            key = trial.candidate.key if reuse else trial.number
            if reuse and (known := self.known_outcome(trial)):
                self.tell(trial.number, known)
            elif key in running.values():
                repeats[key].append(trial)
            else:
                running[trial.number] = key
                executor.submit(trial.number, trial.candidate)

        self.stopped, self._interrupted = None, self.outstanding
        while (trial := self.ask(executor.window)) or running:
            if trial:
                send(trial)
                continue
            number, outcome = executor.collect()
            self.tell(number, outcome)
            for repeat in repeats.pop(running.pop(number), ()):
                send(repeat)

    @property
    def outstanding(self) -> list[Trial]:
        return [self.trials[n] for n in self._unfed if self.trials[n].status == "pending"]

    def notice(self, message: str) -> None:
        for tracker in self._trackers:
            tracker.notice(message)

    def summary(self) -> Summary:
        summary = Tally(self.history.header, self.trials).summary(self.stopped)
        summary = replace(summary, tau=self.gate.tau) if summary.tau is None else summary
        return summary.about(self.history.header, self.folder.path if self.folder else None)

    def close(self) -> None:
        summary = self.summary()
        with ExitStack() as stack:  # each tracker closes, even if another cannot
            for tracker in self._trackers:
                stack.callback(tracker.close, summary)

    def _header(self, filter: Filter, data: str) -> Header:
        space = self.problem.space
        return Header(
            knobs=[knob.name for knob in space.knobs],
            costs=list(self.problem.cost_names),
            limits=self.problem.limits,
            delta=filter.delta if filter.gives_bounds else None,
            tau=self.gate.tau,
            warmup=self.gate.warmup,
            audit_rate=self.gate.audit_rate,
            seed=self.seed,
            features=len(space.features(self.problem.feasible_example)),
            data=data or "".join(map(str, space.file_contents().values())),
            delta_is_coverage=filter.delta_is_coverage,
        )

    def _restore(self, folder: RunFolder) -> None:
        try:
            require_same_problem(self.problem, self.trials, folder.path)
            with self._blas.limit(limits=1):
                for trial, proposal in zip(self.trials, self.history.proposals, strict=True):
                    for number in proposal.fed:
                        self._feed(number)
                    self._note(trial, stored_verdict(self.problem, trial))
                    self._remember(trial)
        except BaseException:
            folder.release()
            raise

    def _must_wait(self, window: int | None) -> bool:
        if window is None:
            return self.proposer.must_wait and not self.proposer.ready
        return len(self._unfed) >= window or not (self.gate.ready and self.proposer.ready)

    def _bounds(self, proposals: Sequence[Choices]) -> list[Bound] | None:
        return self.gate.bounds([self.problem.query(knobs) for knobs in proposals])

    def _propose(self) -> Trial | None:
        knobs = self.proposer.ask(generator(self.seed, "proposal", len(self.trials)))
        if knobs is None:
            self.stopped = self.proposer.ending
            return None
        trial = self._admit(knobs, may_prune=not self.proposer.directed)
        self.stopped = self._watchdog.proposal(trial)
        return trial

    def _admit(self, knobs: Choices, may_prune: bool, probability: float | None = None) -> Trial:
        problem, number, verdict = self.problem, len(self.trials), None
        costs, architecture = problem.exact_costs(knobs), problem.candidate(knobs).architecture
        if problem.limits.admit(costs):
            verdict = self.gate.decide(problem.query(knobs), number, may_prune)
            verdict = replace(verdict, probability=probability) if probability else verdict
        bound = verdict.bound if verdict else None
        encoding = verdict.query.features.tolist() if verdict else []
        proposal = Proposal(
            number=number,
            knobs=dict(knobs),
            costs=dict(costs),
            status=("pruned" if verdict.pruned else "pending") if verdict else "infeasible",
            description=problem.describe(knobs),
            architecture=architecture.as_data() if architecture else None,
            depth=problem.space.depth(knobs),
            complete=problem.space.next_knob(knobs) is None,
            bound=bound.value if bound else None,
            prediction=bound.prediction if bound else None,
            scale=bound.scale if bound else None,
            tau=self.gate.tau,
            probability=verdict.probability if verdict else 1.0,
            audited=bool(verdict and verdict.audited),
            fed=self._fed_since_proposal,
            features=[(index, value) for index, value in enumerate(encoding) if value],
        )
        self._record(proposal, durable=False)
        self._note(self.trials[number], verdict)
        self._publish()
        return self.trials[number]

    def _record(self, event: Proposal | Result, durable: bool) -> None:
        if self.folder:
            self.folder.append(event, durable)
        self.history.apply(event)

    def _remember(self, trial: Trial) -> None:
        """A look-up is not worth it, and a crash may not happen again."""
        if trial.trained or trial.cached:
            self._known[trial.candidate.key] = Outcome(trial.accuracy, trial.failure, cached=True)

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

    def _feed_arrived(self) -> None:
        for number in [n for n in self._unfed if self.trials[n].status != "pending"]:
            self._feed(number)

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
