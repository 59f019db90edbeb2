"""Running totals over a search's trials, and what may honestly be concluded from them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from scipy.stats import nbinom

from hwnas.runs.journal import Header
from hwnas.trials.trial import Choices, Costs, Trial, cost_text

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Best:
    trial: int
    architecture: Choices
    description: str
    accuracy: float
    reward: float
    costs: Costs


@dataclass(frozen=True)
class LostShare:
    """The share of proposals that would have reached tau and were pruned, as audits estimate it."""

    estimate: float
    low: float
    high: float
    confidence: float = CONFIDENCE


@dataclass(frozen=True)
class Summary:
    """The contents of `summary.json`. docs/configuration.md defines each field."""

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


class Tally:
    """Takes finished trials in any order."""

    def __init__(self, header: Header, trials: Iterable[Trial] = ()) -> None:
        self.header, self.tau = header, header.tau
        self.counts: Counter[str] = Counter()
        self.best: Trial | None = None
        self.best_accuracy: float | None = None
        self._weight = self._covered_weight = 0.0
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
        if trial.reward is None or trial.accuracy is None:
            return
        if trial.complete:
            if self.best_accuracy is None or trial.accuracy > self.best_accuracy:
                self.best_accuracy = trial.accuracy
            if self.best is None or self.best.reward is None or trial.reward > self.best.reward:
                self.best = trial
        if (covered := trial.covered) is not None:
            counts["bounded"] += 1
            counts["covered"] += covered
            counts["good"] += trial.good
            counts["good_audited"] += trial.good and trial.audited
            self._weight += 1 / trial.probability
            self._covered_weight += covered / trial.probability

    @property
    def prune_rate(self) -> float:
        return self.counts["pruned"] / max(self.counts["proposed"], 1)

    @property
    def coverage(self) -> float | None:
        return self.counts["covered"] / self.counts["bounded"] if self.counts["bounded"] else None

    @property
    def coverage_all_proposals(self) -> float | None:
        measurable = self.header.audit_rate and self._weight
        return self._covered_weight / self._weight if measurable else None

    def summary(self, stopped: str | None = None) -> Summary:
        counts, best, good_lost = self.counts, None, None
        if (trial := self.best) and trial.accuracy is not None and trial.reward is not None:
            best = Best(
                trial.number, trial.knobs, trial.description, trial.accuracy, trial.reward,
                trial.costs,
            )  # fmt: skip
        if self.header.audit_rate and (counts["bounded"] or counts["pruned"]):
            good_lost = lost_share(
                counts["good"], counts["good_audited"], counts["pruned"], self.header.audit_rate
            )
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
            good_lost=good_lost,
            tau=self.tau,
            best=best,
            stopped=stopped,
        )


def lost_share(found: int, found_by_audit: int, pruned: int, audit_rate: float) -> LostShare:
    """Each good candidate below the bound was audited with the same chance, so the number that were
    not is bounded by inverting that binomial count: the negative binomial quantiles below."""
    tail = (1 - CONFIDENCE) / 2
    estimate = found_by_audit * (1 - audit_rate) / audit_rate
    low = nbinom.ppf(tail, found_by_audit, audit_rate) if found_by_audit else 0.0
    high = nbinom.ppf(1 - tail, found_by_audit + 1, audit_rate)
    counts = (min(float(lost), pruned) for lost in (estimate, low, high))
    return LostShare(*(lost / (lost + found) if lost else 0.0 for lost in counts))


def summary_rows(summary: Summary, header: Header) -> list[tuple[str, str]]:
    """The summary in words, as titles and texts."""
    counts = {"evaluated": summary.evaluated, "pruned": summary.pruned}
    counts |= {"over a limit": summary.infeasible, "failed": summary.failed}
    outcomes = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
    rows = [("Proposals", f"{summary.proposed}: {outcomes}" if outcomes else "0")]
    if summary.pruned or summary.audited:
        audits = f", net of {summary.audited} audits" if summary.audited else ""
        saved = f"{summary.pruned} of {summary.proposed} evaluations ({summary.prune_rate:.0%})"
        rows.append(("Pruning", f"saved {saved}{audits}, at tau {summary.tau:.4g}"))
    if hits := summary.cache_hits:
        rows.append(("Cache", f"saved {hits} of {hits + summary.trainings} trainings"))
    if summary.pruned and (lost := summary.good_lost):
        interval = f"{lost.confidence:.0%} interval {lost.low:.0%} to {lost.high:.0%}"
        rows.append(("Good ones lost", f"about {lost.estimate:.0%} ({interval})"))
    elif summary.pruned:
        rows.append(("Good ones lost", "unknown: set gate.audit_rate above 0 to estimate it"))
    if summary.coverage is not None and (summary.pruned or summary.audited):
        overall = summary.coverage_all_proposals
        scope = "only" if overall is None else f"and about {overall:.3f} on all proposals"
        aim = f"; the target is {header.coverage_target:g}" if header.coverage_target else ""
        rows.append(("Coverage", f"{summary.coverage:.3f} on trained candidates {scope}{aim}"))
    if best := summary.best:
        rows += [
            ("Best", f"trial {best.trial}: accuracy {best.accuracy:.2%}, reward {best.reward:.4f}"),
            ("", best.description),
        ]
        rows += [("", cost_text(best.costs))] if best.costs else []
    return rows
