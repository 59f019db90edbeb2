"""The first screen of a run's page: how good its model is, whether it fits, and what to do next."""

from collections.abc import Mapping, Sequence
from typing import Any

from hwnas.reports.fitting import fit_highlight, fit_sentence, speed_highlight
from hwnas.reports.page import Step, Verdict
from hwnas.reports.record import Record
from hwnas.reports.words import cost_amount, cost_name, value_and_interval
from hwnas.runs.front import front_of
from hwnas.runs.recalibration import ANSWERS, EVENTS
from hwnas.runs.scores import Score, score_text
from hwnas.runs.threshold import Events
from hwnas.runs.winner import Winner
from hwnas.support.sections import Highlight, Section, Tone
from hwnas.support.wording import as_title, counted
from hwnas.trials.trial import Trial, main_costs

WIDE = 0.2  # of a score's interval, beyond which the score says little
LOW = 0.7  # a score that few products could use


def score_highlights(metric: str, score: Score, of_task: Sequence[Section]) -> list[Highlight]:
    """The score of an int8 model, followed by its task's other main figures."""
    own = [one for section in of_task for one in section.highlights]
    if own and own[0].is_score:
        return own
    value, interval = value_and_interval(str(score))
    text = f"{interval} Measured in int8, on {score.basis()}."
    return [Highlight(metric, value, text, "doubtful" if is_vague(score) else ""), *own]


def is_vague(score: Score) -> bool:
    return bool(score.interval) and score.interval[1] - score.interval[0] > WIDE


def model_verdict(run: Record, winner: Winner, of_task: Sequence[Section]) -> Verdict:
    score, *answers = score_highlights(run.metric, winner.test_score, of_task)
    sentences = [f"The model's {score.title} on the test examples is {score.value}."]
    if winner.test_leaked and not winner.test_clean:
        score = score._replace(tone="doubtful")
        sentences.append("They overlap with its training data, so that may flatter it.")
    elif is_vague(winner.test_score):
        sentences.append("That rests on few independent examples.")
    if run.recalibration and ANSWERS in run.recalibration.samples:
        answers = [
            one._replace(text=f"{one.text} That was before the recalibration.")
            if one.is_tested
            else one
            for one in answers
        ]
    headline = " ".join([*sentences, fit_sentence(run.footprints, run.board)]).strip()
    return Verdict(headline, [score, *_on_device(run), *answers], _model_steps(run, winner))


def search_verdict(run: Record) -> Verdict:
    """For a run with no fully trained model."""
    summary, score, best = run.summary, run.history.header.chosen.score, run.kept
    sentences, highlights = ["No candidate has a score yet."], []
    if best:
        value, interval = value_and_interval(score_text(score, best.accuracy or 0.0, best.interval))
        [point] = front_of(run.history.header, [best], None)
        basis = point.basis.removeprefix("exp(-loss), ").removesuffix(", with its 95% interval")
        text = f"{interval} It is the score {basis}."
        highlights = [Highlight(f"best candidate's {score}", value, text), *_on_device(run)]
        by_reward = f", by a reward of {best.reward:.4g} that weighs its costs,"
        by_reward *= best.reward != best.accuracy
        sentences = [
            f"The best of {counted(summary.proposed, 'candidate')}{by_reward} is trial "
            f"{best.number}, whose {score} is {value}.",
            fit_sentence(run.footprints, run.board),
            "No model is fully trained yet, so this score only ranks candidates."
            * bool(best.architecture),
        ]
    if summary.stalled:
        sentences.append("The search stalled: its filter came to skip nearly every candidate.")
    highlights += _of_the_filter(run)
    return Verdict(" ".join(filter(None, sentences)), highlights, _search_steps(run, best))


def _on_device(run: Record) -> list[Highlight]:
    """The memory and the speed. With no device, it is only the main costs."""
    if not run.footprints:
        costs = run.kept.costs if run.kept else {}
        if not (names := main_costs(costs)[:4]):
            return []
        first, *others = names
        texts = [f"{as_title(cost_name(one))}: {cost_amount(one, costs[one])}." for one in others]
        if run.settings.get("target") == "Analytical" and run.kept and run.kept.architecture:
            texts.append("These costs only rank networks. They describe no board and no runtime.")
        return [Highlight(cost_name(first), cost_amount(first, costs[first]), " ".join(texts))]
    own, stream = run.footprints[0], Events.of(run.promise)
    found = [fit_highlight(run.footprints)]
    if "latency_ms" in own.costs:
        found.append(speed_highlight(own, run.time_range, stream.pace if stream else None))
    return found


def _of_the_filter(run: Record) -> list[Highlight]:
    summary, found = run.summary, []
    if summary.pruned or summary.stopped_early:
        counts = {"pruned": summary.pruned, "stopped early": summary.stopped_early}
        spared = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        share = f"{sum(counts.values()) / summary.proposed:.0%}"
        text = f"{counted(summary.proposed, 'candidate')}, with {spared}."
        found.append(Highlight("given up early", share, text, "bad" if summary.stalled else ""))
    if (target := run.history.header.coverage_target) and summary.coverage is not None:
        text = (
            f"The share of {counted(summary.coverage_count, 'evaluated candidate')} whose reward "
            f"stayed under the filter's bound. The target is {target:g}."
        ) + " It is no evidence, since the search stalled." * summary.stalled
        tone: Tone = "doubtful" if summary.stalled else ""
        found.append(Highlight("coverage", f"{summary.coverage:.3f}", text, tone))
    return found


def _search_steps(run: Record, best: Trial | None) -> list[Step]:
    if run.history.rounds:
        return [Step("The build is not finished. If it has stopped, the same command resumes it.")]
    steps, running = [], sum(trial.status == "pending" for trial in run.history.trials)
    if running:
        text = f"It has {counted(running, 'trial')} running or interrupted."
        steps.append(Step(f"{text} If the search has stopped, the same call resumes it."))
    if run.summary.stalled:
        remedy = "Lower gate.tau or filter.delta, raise gate.audit_rate, or use --filter=Recall."
        steps.append(Step(f"Search again with a filter that skips less. {remedy}"))
    if best and best.architecture:
        steps.append(Step("Train the best candidates in full:", f"hwnas train {run.path}"))
    elif best:
        steps.append(Step("Compare it with another search:", f"hwnas report {run.path} OTHER"))
    elif not running:
        steps.append(Step("Give the search more proposals, or looser limits."))
    return steps


def _model_steps(run: Record, winner: Winner) -> list[Step]:
    steps, card = [], run.card
    if run.history.open_round:
        steps.append(Step("A round of the build is not finished. The same command resumes it."))
    if winner.test_score.accuracy < LOW:
        more = "--time" if run.history.rounds else "--epochs"
        steps.append(Step(f"The score is low. Check its mistakes, then add data or raise {more}."))
    if not run.footprints:
        text = "Build a model for your board, since this run names none:"
        steps.append(Step(text, "hwnas build DATA --board=NAME"))
    if not card:
        steps.append(Step("Write the model as C and TFLite:", f"hwnas export {run.path}"))
    elif difference := _export_differs(run):
        text = f"The export has another {difference}. To write the model as this page describes it:"
        steps.append(Step(text, f"hwnas export {run.path}"))
    elif card.get("project"):
        steps.append(Step("Flash the firmware, by the commands in", "export/project/README.md"))
    else:
        files = "export/c/" if card.get("runtime") == "c" else "export/model.cc"
        files = next((f"export/{n}" for n in card.get("files", ()) if "_vela." in n), files)
        steps.append(Step("Add the model to your firmware from", files))
    text = "Check it on new data from the real sensor:"
    if is_vague(winner.test_score):
        text = "Collect more data from other sources, and score the model on it:"
    check = Step(text, f"hwnas evaluate {run.path} DATA")
    steps.insert(0 if is_vague(winner.test_score) else len(steps), check)
    stream = Events.of(run.promise)
    if stream and stream.quiet and (stream.lacks_background or not stream.interval):
        text = "Set the false alarms on hours of real background:"
        steps.insert(0, Step(text, f"hwnas evaluate {run.path} BACKGROUND --calibrate"))
    elif card and run.board and not run.is_calibrated:
        steps.append(Step("Fit the predicted times to your board:", "hwnas calibrate --help"))
    return steps


def _export_differs(run: Record) -> str | None:
    """The first thing in which the run's export differs from its winner, if any."""
    if run.card.get("board") != run.board:
        return "board"
    # An export revises the threshold of an earlier release, so it is right to differ from that.
    is_current = run.recalibration or not (run.assessment and run.assessment.is_outdated)
    is_other = is_current and is_other_promise(run.card.get("sure") or {}, run.promise)
    return "threshold" if is_other else None


def is_other_promise(exported: Mapping[str, Any], promise: Mapping[str, Any]) -> bool:
    """Whether two promises differ in a number. Their words may differ between releases."""
    shared = exported.keys() & promise.keys()
    if any(exported[k] != promise[k] for k in shared if isinstance(promise[k], int | float)):
        return True
    events = exported.get(EVENTS), promise.get(EVENTS)
    return bool(events[0] and events[1] and is_other_promise(events[0], events[1]))
