"""Picks the winner among all of a run's trained models, and only then scores it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np

from hwnas.data.base import DataReader
from hwnas.data.scoring import draws_in
from hwnas.data.splitting.remembered import EXAMPLES
from hwnas.events import notify
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.objectives import Objective
from hwnas.pipeline.deliverable import Deliverable, model_path
from hwnas.pipeline.evaluating.recording import seen_by
from hwnas.pipeline.evidence import Evidence
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.pipeline.other_data.seen import Seen
from hwnas.pipeline.runtimes import runtimes_of
from hwnas.runs.assessment import Assessment
from hwnas.runs.recalibration import Recalibration
from hwnas.runs.winner import FOLDER, Finalist, Winner
from hwnas.support.errors import HwnasError
from hwnas.support.files import quoted
from hwnas.tasks.calibration import TestRun
from hwnas.training.full import FullEvaluator
from hwnas.trials.limits import require_costs
from hwnas.trials.trial import Trial, rank


def pick_winner(
    new: Sequence[Finalist],
    run: FinishedRun,
    evaluator: FullEvaluator,
    data: DataReader,
    newest_wins_ties: bool = False,
) -> Winner:
    """Records the best of these and of the run's earlier models."""
    earlier = Winner.read(run.folder).finalists if Winner.exists(run.folder) else ()
    renewed = {(one.trial, one.folder) for one in new}  # trials of one network share its folder
    kept = [one for one in earlier if (one.trial, one.folder) not in renewed]
    ranked = _ranked([*new, *kept], run, evaluator, newest_wins_ties)
    chosen = Deliverable(run, ranked[0], ranked)
    chosen.data, chosen.dataset = data, evaluator.dataset
    winner, assessment, seen, evidence = _tested(chosen, ranked, run)
    examples = data.splits.remembered(run.history.header.chosen.hold_out)
    examples.write(run.folder / FOLDER / winner.folder / EXAMPLES)
    seen.write(run.folder)
    evidence.write(run.folder)
    assessment.write(run.folder)
    for before in earlier[:1]:
        _settle_recalibration(run, before.folder, winner)
    winner.write(run.folder)
    return winner


def _settle_recalibration(run: FinishedRun, folder: str, winner: Winner) -> None:
    """Says what becomes of a promise that the earlier winner, in `folder`, had from other data."""
    if not (kept := Recalibration.read(run.folder, folder)):
        return
    if folder == winner.folder and not run.sure_changes:
        notify(f"{kept} export and predict keep using that one, and not the training's.")
        return
    if folder == winner.folder:
        Recalibration.path(run.folder, folder).unlink()
    elif own := Recalibration.read(run.folder, winner.folder):
        notify(f"The new winner keeps its own promise. {own}")
        return
    notify(
        "The winner's promise is now the training's. To calibrate it as before, run: hwnas "
        f"evaluate {quoted(run.folder, kept.distinct[0].data)} --calibrate"
    )


def with_reward(trial: Trial, accuracy: float, objective: Objective) -> Trial:
    require_costs("objective", objective.cost_names, trial.costs)
    return replace(trial, reward=objective.reward(accuracy, trial.costs))


def _ranked(
    finalists: Sequence[Finalist], run: FinishedRun, evaluator: FullEvaluator, in_order: bool
) -> list[Finalist]:
    """Sorts by the integer model's reward on validation data, best first and the set-aside last.
    Equals stay `in_order`, or else go by least work."""
    trials, objective = run.history.trials, run.settings.objective
    draws = draws_in(evaluator.dataset.validation, evaluator.dataset.balanced_metric)

    def judged(one: Finalist) -> Finalist:
        with suppress(HwnasError, IndexError):  # a journal can be cut, and a folder removed
            model = QuantizedModel.load(model_path(run.folder, one.folder))
            trial = run.priced(trials[one.trial])
            now = evaluator.data_digest, evaluator.dataset.class_names, trial.architecture
            same = (one.data, model.classes, model.architecture) == now
            fault = None if run.limits.admit(trial.costs) else "over a limit"
            one = replace(one, validation_draws=draws) if same else one
            return replace(one, costs=trial.costs, set_aside=fault if same else "other data")
        return replace(one, set_aside="missing")

    def place(one: Finalist) -> tuple[float, ...]:
        if one.set_aside:
            return np.inf, -one.validation_int8
        order = rank(with_reward(trials[one.trial], one.validation_int8, objective))
        return order[:1] if in_order else order[:2]

    return sorted(map(judged, finalists), key=place)


def _tested(
    chosen: Deliverable, ranked: Sequence[Finalist], run: FinishedRun
) -> tuple[Winner, Assessment, Seen, Evidence]:
    """Scores the winner on the test split, which no choice has seen."""
    task, model, best, dataset = chosen.task, chosen.model, chosen.finalist, chosen.dataset
    splits, whole, balanced = chosen.data.splits, chosen.data.test_split, dataset.balanced_metric
    test, basis = splits.scored
    inputs = splits.on_device("test", test, model.input_shape)
    outputs = model.raw_logits(inputs)
    tried = TestRun(
        model=model, dataset=dataset, examples=test, inputs=inputs, outputs=outputs,
        names=splits.names,
    )  # fmt: skip
    assessment = Assessment(
        folder=best.folder,
        metric=chosen.metric,
        classes=model.classes,
        input=chosen.input,
        board=run.target.board_name,
        time_range=run.target.time_range,
        is_calibrated="latency_model" in run.target.file_contents(),
        limits={name: limit for name, limit in run.limits.items() if np.isfinite(limit)},
        sure=asdict(run.settings.sure),
        threshold=chosen.promise,
        details=task.assess(tried, chosen.promise),
        runtimes=runtimes_of(
            run.target, model.architecture, best.costs, run.limits, run.settings.limits
        ),
        splits={
            "train": len(splits.dataset.train),
            "searched": len(splits.dataset.validation) - len(dataset.validation),
            "test": len(whole),
        },
    )
    evidence = Evidence.on(chosen, inputs, outputs, to_keep=True)
    in_int8 = task.score(model.dequantized(outputs), test, balanced)
    winner = Winner(
        best.trial,
        best.folder,
        best.data,
        test_float=evidence.scores["accuracy_float"],
        test_int8=in_int8.accuracy,
        finalists=ranked,
        description=run.history.trials[best.trial].description,
        test_data=dataset.digest(whole),
        test_images=len(test),
        interval=in_int8.interval,
        validation_images=len(dataset.validation),
        test_groups=in_int8.groups,
        test_leaked=whole.leaked_count,
        test_clean=in_int8 if len(test) < len(whole) else None,
        basis=basis,
        promise=[text for _, text in task.facts(assessment)],
    )
    return winner, assessment, seen_by(chosen, outputs), evidence
