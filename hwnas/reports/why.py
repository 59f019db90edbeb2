"""Why a run kept its architecture: what it tried, skipped and stopped. It names only those parts of
the search that acted."""

from collections import Counter
from collections.abc import Iterator, Sequence

from hwnas.reports.progress import OUTCOME_COLOURS, outcome_of
from hwnas.reports.record import Record, has_searched
from hwnas.reports.words import MEANINGS, cost_amount, cost_name
from hwnas.runs.events import Chosen
from hwnas.runs.front import outline
from hwnas.runs.journal import Round
from hwnas.runs.scores import score_text
from hwnas.runs.winner import Winner
from hwnas.spaces.transfer import SCRATCH
from hwnas.support.sections import Section
from hwnas.support.wording import as_title, counted, duration
from hwnas.trials.trial import Trial, results

Fact = tuple[str, str]


def why_section(run: Record) -> Section:
    history, kept = run.history, run.kept
    chosen, is_searched = history.header.chosen, has_searched(history)
    is_network = any(trial.architecture for trial in history.trials[:1])
    facts = [*_limits(run), *_probes(chosen), *_rounds(history.rounds, is_searched)]
    facts += _search(run) if is_searched and history.trials else []
    facts += [("Kept", " ".join(_kept(run, kept)))] if kept else []
    if is_searched or chosen.probes:
        scores = dict.fromkeys([chosen.score, *[_probe_score(chosen)] * bool(chosen.probes)])
        facts += [("The score", MEANINGS[score]) for score in scores if score in MEANINGS]
    if is_searched and history.trials:
        facts.append(("The reward", _reward_text(run)))
    section = Section(f"Why this {'architecture' if is_network else 'candidate'}", facts=facts)
    counts = Counter(map(outcome_of, history.trials))
    if is_searched and len(counts) > 1:
        section.parts = [
            (name, counts[name], c) for name, c in OUTCOME_COLOURS.items() if counts[name]
        ]
    return section


def _limits(run: Record) -> Iterator[Fact]:
    if limits := run.history.header.limits:
        each = (f"{cost_name(cost)} {cost_amount(cost, limit)}" for cost, limit in limits.items())
        over = run.summary.infeasible
        dropped = f" {counted(over, 'candidate')} broke one, and had no evaluation." * bool(over)
        yield "Limits", f"Every candidate had to stay within: {', '.join(each)}.{dropped}"


def _probe_score(chosen: Chosen) -> str:
    """A classifier's probes give a likelihood, even where its search is scored by accuracy."""
    return "likelihood" if chosen.score == "accuracy" else chosen.score


def _probes(chosen: Chosen) -> Iterator[Fact]:
    best: dict[str, float] = {}
    for cut, value in sorted(chosen.probes.items(), key=lambda pair: -pair[1]):
        best.setdefault(cut.rsplit(" ", 2)[0], value)
    from_scratch, count = best.pop(SCRATCH, None), len(chosen.probes.keys() - {SCRATCH})
    if not best:
        return
    each = ", ".join(f"{value:.3f} for {source}" for source, value in best.items())
    text = (
        f"{counted(count, 'linear probe')} scored the frozen features of "
        f"{counted(len(best), 'pretrained network')}, at several depths and input sizes. The best "
        f"{_probe_score(chosen)} was {each}."
    )
    scratch = (
        "" if from_scratch is None else f" A tiny network from scratch had {from_scratch:.3f}."
    )
    yield "Probed", text + scratch


def _rounds(rounds: Sequence[Round], is_searched: bool) -> Iterator[Fact]:
    for number, one in enumerate(rounds, 1):
        plan, parts = one.plan, [f"There was no search: {one.plan.reason}."]
        if plan.search_until:
            most = duration(plan.search_until - plan.seconds)
            parts = [f"The search had up to {most}, since {plan.reason}."]
            parts += ["It tried no other candidate."] * (not is_searched)
        for last in one.segments[-1:]:
            inherited = ", from an earlier model's weights" * bool(plan.start)
            parts.append(
                f"The full training had {last.epochs * last.epoch_steps:,} steps{inherited}."
            )
        parts.append(
            f"It ended after {duration(one.built.seconds)} in all."
            if one.built
            else "It is not finished."
        )
        yield f"Round {number}" if len(rounds) > 1 else "Time", " ".join(parts)


def _search(run: Record) -> Iterator[Fact]:
    header, summary, settings = run.history.header, run.summary, run.settings
    trials = [trial for trial in run.history.trials if not trial.probed]
    scored = sum(trial.status == "evaluated" for trial in trials)
    how = "a short training" if any(t.trained or t.cached for t in trials) else "an evaluation"
    how = how if run.history.trials[0].architecture else "an evaluation"
    space = f" from the space {settings['space']}" if "space" in settings else ""
    space = "" if header.chosen.probes else space  # the settings name only its part from scratch
    proposer = f"The proposer {settings['proposer']}" if "proposer" in settings else "The search"
    drawn = counted(len(trials), "candidate")
    text = f"{proposer} drew {drawn}{space}, and {scored:,} completed {how}."
    if summary.scouted:
        text += f" {summary.scouted:,} were scouted: trained only briefly, to guide the proposer."
    yield "Tried", text + f" {summary.failed:,} failed." * bool(summary.failed)
    if summary.pruned or summary.coverage_count:
        name = f"The filter {settings.get('filter', '')}".strip()
        text = f"{name} (δ = {header.delta or 0:g}) pruned none."
        if summary.pruned:
            text = (
                f"{text.removesuffix('none.')}{summary.pruned:,} with no evaluation. Its upper "
                "bound on their reward was below the threshold τ, which ended at "
                f"{summary.tau:.4g}."
            )
        yield "Skipped", text + _audits_text(summary.audited)
    if summary.stopped_early:
        name = f"The stopper {settings.get('stopper', '')}".strip()
        text = f"{name} ended {summary.stopped_early:,} early, for their poor learning curves."
        yield "Stopped", text + _audits_text(sum(trial.stop_audited for trial in trials))


def _audits_text(count: int) -> str:
    return f" It spared {count:,} more at random, as an audit of its decisions." * bool(count)


def _kept(run: Record, kept: Trial) -> Iterator[str]:
    history, winner = run.history, run.winner
    plans = (r.plan for r in history.rounds if r.segments and kept.number in r.segments[0].trials)
    plan, has_probes = next(plans, None), bool(history.header.chosen.probes)
    is_scratch = has_probes and kept.knobs.get("source") == SCRATCH
    yield f"Trial {kept.number}: {outline(kept)}."
    if plan and plan.start and plan.knobs == kept.knobs:
        yield "It keeps the architecture of an earlier model, to start from its weights."
    elif plan and not (plan.search_until and has_searched(history)):
        yield (
            "By the probes, it promised most among the networks that fit the limits and could be "
            "trained in the time."
            if has_probes
            else "The space ranks its built-in architectures, and this is the best that fits the "
            "limits and could be trained in the time."
        )
    elif plan and plan.keeps_choice and is_scratch:
        yield (
            "Of the networks from scratch, the build takes its standard design, since short "
            "trainings favour those that only learn quickly."
        )
    elif kept.reward is not None:
        ranked = results(history.trials)
        yield _rank_text(run, kept, ranked)
        is_behind = (ranked[0].reward or 0) > kept.reward
        if plan and is_behind and has_probes:
            yield (
                "One short training is a noisy judge, so the build also weighs each candidate's "
                "probe, the scores of similar candidates, and how fast it trains."
            )
        elif plan and is_behind and plan.knobs == kept.knobs:
            yield "It is the build's default, which stays unless another is clearly better."
    if winner:
        yield from _among_finalists(winner)


def _rank_text(run: Record, kept: Trial, ranked: Sequence[Trial]) -> str:
    score, own = run.history.header.chosen.score, kept.reward or 0.0
    ahead = sum((trial.reward or 0.0) > own for trial in ranked)
    ties = sum(trial.reward == own for trial in ranked) - 1

    def text(trial: Trial) -> str:
        return score_text(score, trial.accuracy or 0.0, trial.interval)

    sentences = [f"Its {score} in the search was {text(kept)}."]
    if ahead:
        sentences.append(
            f"By reward it was number {ahead + 1:,} of {len(ranked):,}, and trial "
            f"{ranked[0].number} led with {text(ranked[0])}."
        )
    elif len(ranked) > 1:
        sentences.append(f"It had the highest reward of {len(ranked):,} distinct candidates.")
    if ties > 0:
        rule = ", and a tie goes to the fewest MACs" * (
            kept is ranked[0] and bool(kept.architecture)
        )
        sentences.append(f"It tied with {counted(ties, 'other')}{rule}.")
    return " ".join(sentences)


def _among_finalists(winner: Winner) -> Iterator[str]:
    rivals = [one for one in winner.finalists if not one.set_aside]
    if len(rivals) > 1:
        yield f"Of the {len(rivals)} fully trained models, it did best on validation, in int8."
    for reason, count in Counter(one.set_aside for one in winner.finalists).items():
        if reason:
            yield f"{as_title(counted(count, 'trained model'))} could not compete: {reason}."


def _reward_text(run: Record) -> str:
    score, objective = run.history.header.chosen.score, run.settings.get("objective")
    if all(trial.reward == trial.accuracy for trial in run.history.trials):
        return f"The search maximizes the reward, which here is the {score} itself."
    by = f", by the objective {objective}" if objective else ""
    return f"The search maximizes the reward, which weighs the {score} against the costs{by}."
