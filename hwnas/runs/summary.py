"""Running totals over a search's trials, and what may honestly be concluded from them."""

from bisect import insort
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hwnas.runs.events import Header
from hwnas.runs.journal import History
from hwnas.runs.scores import score_text
from hwnas.runs.settings import flat_settings
from hwnas.support.errors import require
from hwnas.support.wording import counted, range_note
from hwnas.trials.trial import Choices, Costs, Trial, cost_text, rank

CONFIDENCE = 0.95
RECENT_VERDICTS, FEWEST_VERDICTS = 100, 10
STALLED_STREAK, STALLED_SHARE = 30, 0.05


@dataclass(frozen=True)
class Best:
    trial: int
    architecture: Choices
    description: str
    accuracy: float
    reward: float
    costs: Costs
    interval: Sequence[float] | None = None  # of the score, at 95%


@dataclass(frozen=True)
class LostShare:
    """The share of proposals that were good and were given up, as audits estimate it."""

    estimate: float
    low: float
    high: float
    confidence: float = CONFIDENCE


@dataclass(frozen=True)
class SurrogateError:
    """Mean absolute errors on `count` candidates, each predicted before it was first evaluated: the
    filter's, and that of a constant, the median of the rewards so far."""

    error: float
    constant: float
    count: int


@dataclass(frozen=True, repr=False)
class Summary:
    """A search's totals, as `fit` returns them and `summary.json` stores them. You can pass the
    summary of a stored run wherever the run's path is expected.

    Attributes:
        proposed: The number of proposals.
        evaluated, pruned, infeasible, failed, stopped_early, scouted: The number of proposals with
            each outcome.
        audited: The evaluations that the gate would have pruned.
        trainings, cache_hits: The trainings that really ran, and the evaluations that reused one.
        wasted: The evaluations that idle workers ran ahead, and that no trial used.
        prune_rate: `pruned` divided by `proposed`.
        coverage, coverage_count: The share of trained candidates after the warm-up whose reward
            stayed under the bound, and the number of those candidates.
        stalled: Whether the filter has come to prune nearly everything, which makes `coverage`
            meaningless. Without audits, the gate has judged at least 10 proposals, and has pruned
            the last 30 or accepted at most 5% of the last 100. With audits, it has pruned the last
            100. Reports draw such a run as a cross.
        coverage_all_proposals: The coverage over all proposals, estimated from audits. Null without
            audits.
        good_lost, good_stopped: The shares of good candidates that were pruned and that were
            stopped, estimated from audits. Each has `estimate`, `low`, `high` and `confidence`, or
            is null.
        training_cost: With a stopper, the training that was done, counted in whole trainings.
        surrogate: The filter's mean absolute `error` on `count` new candidates, and that of a
            `constant`, the median reward so far. A filter that does not beat the constant prunes
            blindly.
        tau: The latest threshold.
        stopped: Why the search ended.
        best: The complete trial with the highest reward, and among equals the least work: its
            `trial`, `architecture` (the knobs), `description`, `accuracy`, 95% `interval`, `reward`
            and `costs`.
    """

    proposed: int
    evaluated: int
    pruned: int
    infeasible: int
    failed: int
    audited: int
    trainings: int
    cache_hits: int
    prune_rate: float
    coverage: float | None
    coverage_all_proposals: float | None
    good_lost: LostShare | None
    tau: float | None
    best: Best | None
    stopped: str | None = None
    surrogate: SurrogateError | None = None
    stopped_early: int = 0
    training_cost: float | None = None
    good_stopped: LostShare | None = None
    scouted: int = 0
    stalled: bool = False
    coverage_count: int = 0
    wasted: int = 0

    def about(self, header: Header, folder: Path | None) -> Self:
        vars(self).update(_header=header, _folder=folder)
        return self

    def __fspath__(self) -> str:
        require(
            folder := vars(self).get("_folder"), "This search has no folder: give it a run_dir."
        )
        return str(folder)

    def __repr__(self) -> str:
        rows = summary_rows(self, vars(self).get("_header"))
        return "\n".join(f"{title:<16}{text}" for title, text in rows)


class Tally:
    """The totals of a search. It takes finished trials in the order of their proposals."""

    def __init__(self, header: Header, trials: Iterable[Trial] = ()) -> None:
        self.header, self.tau = header, header.tau
        self.spent, self._course = 0.0, header.course
        self.counts: Counter[str] = Counter()
        self.best: Trial | None = None
        self.best_accuracy: float | None = None
        self._weight = self._covered_weight = self._error = self._constant_error = 0.0
        self._seen: set[str] = set()
        self._rewards: list[float] = []
        self._let_through: deque[bool] = deque(maxlen=RECENT_VERDICTS)
        for trial in trials:
            if trial.status != "pending":
                self.add(trial)

    def add(self, trial: Trial) -> None:
        counts = self.counts
        counts["proposed"] += 1
        counts[trial.status] += 1
        counts["audited"] += trial.audited
        counts["trainings"] += trial.trained
        counts["cache_hits"] += trial.cached
        if trial.tau is not None:
            self.tau = trial.tau
        if trial.bound is not None:
            self._let_through.append(trial.status != "pruned")
        if trial.status not in ("pruned", "infeasible") and not trial.probed:
            self.spent += self._course.spent_on(trial)
        if trial.reward is None or trial.accuracy is None:
            return
        if trial.stop_tau is not None and trial.reward >= trial.stop_tau:
            counts["good_raced"] += 1
            counts["good_spared"] += trial.stop_audited
        if trial.complete:
            if self.best_accuracy is None or trial.accuracy > self.best_accuracy:
                self.best_accuracy = trial.accuracy
            if self.best is None or rank(trial) < rank(self.best):
                self.best = trial
        if trial.description not in self._seen:  # a repeat is not held out
            self._seen.add(trial.description)
            self._score_prediction(trial.prediction, trial.reward)
        if (covered := trial.covered) is not None:
            counts["bounded"] += 1
            counts["covered"] += covered
            counts["good"] += trial.good
            counts["good_audited"] += trial.good and trial.audited
            self._weight += 1 / trial.probability
            self._covered_weight += covered / trial.probability

    def _score_prediction(self, prediction: float | None, reward: float) -> None:
        if prediction is not None and (earlier := self._rewards):
            median = (earlier[len(earlier) // 2] + earlier[(len(earlier) - 1) // 2]) / 2
            self.counts["predicted"] += 1
            self._error += abs(reward - prediction)
            self._constant_error += abs(reward - median)
        insort(self._rewards, reward)

    @property
    def prune_rate(self) -> float:
        return self.counts["pruned"] / max(self.counts["proposed"], 1)

    @property
    def stalled(self) -> bool:
        """Whether the gate has all but closed. The filter then learns nothing, and its coverage
        says nothing of what it prunes. With audits it goes on learning, unless none falls."""
        recent = [*self._let_through]
        if self.header.audit_rate:
            return len(recent) == RECENT_VERDICTS and not any(recent)
        is_rare = sum(recent) <= STALLED_SHARE * len(recent)
        return len(recent) >= FEWEST_VERDICTS and (is_rare or not any(recent[-STALLED_STREAK:]))

    @property
    def coverage(self) -> float | None:
        return self.counts["covered"] / self.counts["bounded"] if self.counts["bounded"] else None

    @property
    def coverage_all_proposals(self) -> float | None:
        measurable = self.header.audit_rate and self._weight
        return self._covered_weight / self._weight if measurable else None

    @property
    def good_lost(self) -> LostShare | None:
        counts, rate = self.counts, self.header.audit_rate
        if not (rate and (counts["bounded"] or counts["pruned"])):
            return None
        return lost_share(counts["good"], counts["good_audited"], counts["pruned"], rate)

    def summary(self, stopped: str | None = None) -> Summary:
        counts, best, surrogate = self.counts, None, None
        if count := counts["predicted"]:
            surrogate = SurrogateError(self._error / count, self._constant_error / count, count)
        if (trial := self.best) and trial.accuracy is not None and trial.reward is not None:
            best = Best(
                trial.number, trial.knobs, trial.description, trial.accuracy, trial.reward,
                trial.costs, trial.interval,
            )  # fmt: skip
        good_stopped = None
        if counts["stopped"] and (rate := self.header.stop_audit_rate):
            found = counts["good_raced"], counts["good_spared"]
            good_stopped = lost_share(*found, counts["stopped"], rate)
        return Summary(
            proposed=counts["proposed"],
            evaluated=counts["evaluated"],
            pruned=counts["pruned"],
            infeasible=counts["infeasible"],
            failed=counts["failed"],
            audited=counts["audited"],
            trainings=counts["trainings"],
            cache_hits=counts["cache_hits"],
            prune_rate=self.prune_rate,
            coverage=self.coverage,
            coverage_all_proposals=self.coverage_all_proposals,
            good_lost=self.good_lost,
            tau=self.tau,
            best=best,
            stopped=stopped,
            surrogate=surrogate,
            stopped_early=counts["stopped"],
            training_cost=round(self.spent, 6) if self._course.length else None,
            good_stopped=good_stopped,
            scouted=counts["scouted"],
            stalled=self.stalled,
            coverage_count=counts["bounded"],
        )


def summarize(history: History, stopped: str | None = None) -> Summary:
    """The summary of a run so far. The journal does not say why it `stopped`."""
    summary = Tally(history.header, history.trials).summary(stopped)
    return replace(summary, wasted=len(history.unused))


def lost_share(found: int, found_by_audit: int, pruned: int, audit_rate: float) -> LostShare:
    """Estimates the share of good candidates that were given up. Each was audited with the same
    chance, so negative binomial quantiles bound the number that were not."""
    from scipy.stats import nbinom  # which takes a second to import

    tail = (1 - CONFIDENCE) / 2
    estimate = found_by_audit * (1 - audit_rate) / audit_rate
    low = nbinom.ppf(tail, found_by_audit, audit_rate) if found_by_audit else 0.0
    high = nbinom.ppf(1 - tail, found_by_audit + 1, audit_rate)
    counts = (min(float(lost), pruned) for lost in (estimate, low, high))
    return LostShare(*(lost / (lost + found) if lost else 0.0 for lost in counts))


def _in_words(lost: LostShare, delta: float | None) -> str:
    interval = f"{lost.confidence:.0%} interval {lost.low:.0%} to {lost.high:.0%}"
    promise = f"; the promise is at most {100 * delta:g}%, in the long run" if delta else ""
    return f"about {lost.estimate:.0%} ({interval}){promise}"


def summary_rows(summary: Summary, header: Header | None) -> list[tuple[str, str]]:
    """The summary in words, as titles and texts. A filter is held to its own promise alone."""
    coverage_target = header and header.coverage_target
    loss_target = header.loss_target if header else None
    score = header.chosen.score if header else "accuracy"
    counts = {"evaluated": summary.evaluated, "pruned": summary.pruned}
    counts |= {"stopped early": summary.stopped_early, "scouted": summary.scouted}
    counts |= {"over a limit": summary.infeasible, "failed": summary.failed}
    outcomes = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
    rows = [("Proposals", f"{summary.proposed}: {outcomes}" if outcomes else "0")]
    if summary.pruned or summary.audited:
        audits = f", net of {counted(summary.audited, 'audit')}" if summary.audited else ""
        saved = f"{summary.pruned} of {summary.proposed} evaluations ({summary.prune_rate:.0%})"
        rows.append(("Pruning", f"saved {saved}{audits}, at tau {summary.tau:.4g}"))
    if summary.stalled:
        remedy = "Lower gate.tau or filter.delta, raise gate.audit_rate, or use --filter=Recall"
        rows.append(("Stalled", f"the filter now prunes all or nearly all proposals. {remedy}"))
    if wasted := summary.wasted:
        rows.append(("Workers", f"wasted {counted(wasted, 'evaluation')} by training ahead"))
    if hits := summary.cache_hits:
        rows.append(("Cache", f"saved {hits} of {hits + summary.trainings} trainings"))
    if summary.pruned and summary.good_lost:
        rows.append(("Good ones lost", _in_words(summary.good_lost, loss_target)))
    elif summary.pruned:
        rows.append(("Good ones lost", "unknown: set gate.audit_rate above 0 to estimate it"))
    if summary.coverage is not None and not loss_target and (summary.pruned or summary.audited):
        overall = summary.coverage_all_proposals
        scope = "only" if overall is None else f"and about {overall:.3f} on all proposals"
        aim = f"; the target is {coverage_target:g}" if coverage_target else ""
        basis = counted(summary.coverage_count, "trained candidate")
        mark = "no evidence, as the run stalled: " if summary.stalled else ""
        rows.append(("Coverage", f"{mark}{summary.coverage:.3f} on {basis} {scope}{aim}"))
    if summary.training_cost is not None:
        begun = counted(summary.proposed - summary.pruned - summary.infeasible, "trial")
        rows.append(("Stopping", f"{begun} cost {summary.training_cost:.1f} whole trainings"))
    if summary.good_stopped:
        delta = flat_settings(header.settings).get("stopper.delta") if header else None
        rows.append(("Good stopped", _in_words(summary.good_stopped, delta)))
    if fit := summary.surrogate:
        errors = f"off by {fit.error:.3g} on {fit.count} new candidates, and a constant by"
        verdict = "" if fit.error < fit.constant else ", so it predicts no better"
        rows.append(("Surrogate", f"{errors} {fit.constant:.3g}{verdict}"))
    if best := summary.best:
        value = score_text(score, best.accuracy, best.interval)
        rows += [
            ("Best", f"trial {best.trial}: {score} {value}, reward {best.reward:.4f}"),
            ("", best.description),
        ]
        rows += [("", cost_text(best.costs))] if best.costs else []
        rows += [("", range_note(header.time_range))] if header and header.time_range else []
    return rows
