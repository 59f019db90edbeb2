"""The page about one run."""

from collections.abc import Iterator
from dataclasses import replace

from hwnas.reports.candidates import trade_offs, trials_table
from hwnas.reports.fitting import fit_section
from hwnas.reports.network import network_section
from hwnas.reports.page import Page
from hwnas.reports.progress import progress_section
from hwnas.reports.record import Record, has_searched
from hwnas.reports.verdict import is_other_promise, model_verdict, search_verdict
from hwnas.reports.why import why_section
from hwnas.reports.words import MEANINGS
from hwnas.runs.assessment import Assessment
from hwnas.runs.recalibration import EVENTS
from hwnas.runs.threshold import Events
from hwnas.runs.winner import Winner
from hwnas.support.sections import Section
from hwnas.support.wording import as_title, counted

_EARLIER = "The test score and the results on the test examples were measured with this one."


def single_run_page(run: Record) -> Page:
    """A run's report. With no `task`, it shows only a trained model's score and costs."""
    history, winner = run.history, run.winner
    of_task = _task_sections(run)
    on_board = fit_section(run.footprints, run.card, run.is_calibrated)
    sections = [on_board, why_section(run), *of_task, network_section(run)]
    if winner and run.assessment:
        sections.append(_splits(winner, run.assessment, bool(history.header.chosen.unseen)))
    sections += [trade_offs(run)]
    sections += [progress_section(history, run.summary)] if has_searched(history) else []
    sections += [trials_table(history)] if len(history.trials) > bool(winner) else []
    if not winner:
        return Page(run.name, search_verdict(run), [], sections, _about(run))
    if run.recalibration and run.task and run.assessment:
        facts = run.task.facts(run.assessment)
        sections.insert(2, Section("The threshold before recalibration", _EARLIER, facts=facts))
    verdict = model_verdict(run, winner, of_task)
    return Page(run.name, verdict, [*_facts(run, winner)], sections, _about(run))


def _task_sections(run: Record) -> list[Section]:
    """A stream's figures are those of its present promise, since the test measured none."""
    if not (run.task and (found := run.assessment)):
        return []
    events = {EVENTS: run.promise[EVENTS]} if run.promise.get(EVENTS) else {}
    return [*run.task.sections(replace(found, threshold={**found.threshold, **events}))]


def _about(run: Record) -> list[str]:
    about = [str(run.settings.get("task") or "Classify")] if run.winner else ["A search"]
    if run.assessment and len(classes := run.assessment.classes) > 1:
        about.append(counted(len(classes), "class", "classes"))
    if run.kept and run.kept.architecture:
        kind = run.assessment.input.get("kind", "") if run.assessment else ""
        source = f" from {kind}" * str(kind).isidentifier()
        about.append(f"{run.kept.architecture.task.input_shape} input{source}")
    return [*about, *filter(None, [run.board])]


def _facts(run: Record, winner: Winner) -> Iterator[tuple[str, str]]:
    yield as_title(run.metric), " ".join([*winner.test_lines(), MEANINGS.get(run.metric, "")])
    if run.task and run.recalibration:
        yield from run.task.promise_facts(run.promise)
        yield "Recalibrated", str(run.recalibration)
    elif run.task and run.assessment:
        yield from run.task.facts(run.assessment)
    elif winner.promise and not run.recalibration:
        yield "Calibration", " ".join(winner.promise)
    if (stream := Events.of(run.promise)) and run.footprints and not run.recalibration:
        yield "Stream", str(stream.pace or "hwnas export gives its share of the core.")
    yield from _export_facts(run)
    model = winner.finalists[0]
    for title, credit in (("Pretrained from", model.pretrained), ("Teacher", model.teacher)):
        if credit:
            revision = f", revision {credit['revision']}" if credit.get("revision") else ""
            licence = credit.get("licence") or "not stated"
            yield title, f"{credit.get('name')}{revision}. Licence: {licence}."


def _export_facts(run: Record) -> Iterator[tuple[str, str]]:
    """What the export warned of, and how it differs from the model that the page describes."""
    card, notes = run.card, [*(run.card.get("project") or {}).get("notes", ())]
    if card and card.get("board") != run.board:
        notes.insert(0, f"It was written for another target: {card.get('board') or 'no board'}.")
    if run.task and (sure := card.get("sure")) and is_other_promise(sure, run.promise):
        notes.append(f"Its threshold is another one. {sure.get('promise', '')}")
    if notes := [*notes, *filter(None, [card.get("rounding_advice")])]:
        yield "The export", " ".join(notes)


def _splits(winner: Winner, found: Assessment, is_unseen: bool) -> Section:
    """What each part of the data was used for, which explains each count on the page. The held-out
    validation examples count as `is_unseen` if they had no say in the architecture."""
    sizes, held = found.splits, winner.validation_images or 0
    used = f"{counted(held, 'example')} stayed out of the training."
    if searched := sizes.get("searched"):
        used = (
            f"{searched + held:,} examples, in two parts. The first {searched:,} helped to choose "
            f"the architecture, and then joined the training. The other {held:,} stayed out of it."
        )
    used += " They picked the model among the trained ones, and calibrated it."
    used += " They also helped to choose the architecture." * (not is_unseen)
    if (independent := found.threshold.get("examples")) not in (None, held):
        used += (
            f" The calibration counts {independent:,} independent ones, since a group such as a "
            "recording counts once, and a copy of a training example does not count."
        )
    scored, whole = winner.test_score.images, sizes.get("test", 0)
    test = f"{counted(max(scored, whole), 'example')}, which no choice has seen."
    if whole > scored:
        test += f" The score is of the {scored:,} with no copy or group in another split."
    facts = [("Training", f"{counted(sizes['train'], 'example')}.")] if sizes else []
    facts += [("Validation", used)] * bool(held) + [("Test", test)] * bool(scored)
    return Section("How the data was split", facts=facts)
