"""`export`: checks a trained model against its limits and its runtime, and only then writes it."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hwnas.architecture.graph import macs
from hwnas.backends import projects
from hwnas.backends.base import Backend
from hwnas.backends.c.backend import summary
from hwnas.backends.tflm.backend import sample_size
from hwnas.events import StageBegan, StageEnded, emit, notify
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.pipeline.deliverable import Deliverable, model_path
from hwnas.pipeline.evidence import Evidence
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.pipeline.owned_files import earlier_card, output_folder, publish_with_card, replaceable
from hwnas.runs.folder import CARD, EXPORT, Location
from hwnas.runs.scores import Score, rounding_text
from hwnas.runs.winner import Winner
from hwnas.support.errors import HwnasError, missing_extra, require
from hwnas.support.wording import as_title, counted, time_text
from hwnas.targets import Target
from hwnas.training.rounding_advice import NOTABLE_LOSS, rounding_advice
from hwnas.trials.limits import Limits
from hwnas.trials.trial import cost_text
from hwnas.version import __version__

MAX_TEST_IMAGES = 10_000


@dataclass(frozen=True)
class Export:
    """The result of `export`.

    Attributes:
        trial: The number of the exported trial.
        folder: The folder that was written.
        files: The names of the files in it.
        card: The content of `card.json`.
        facts: The score, the work and the calibrated error rate, as titles and sentences.
    """

    trial: int
    folder: Path
    files: Sequence[str]
    card: Mapping[str, Any]
    facts: Sequence[tuple[str, str]]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        card = self.card
        names = sorted({name.partition("/")[0] + "/" * ("/" in name) for name in self.files})
        count = card["verified_examples"]
        is_sample = card["runtime"] == "c" and count > sample_size(card["macs_count"])
        examples = "all " * (count == card["test_images"]) + counted(count, "test example")
        arena, room = card["device_arena_bytes"], 1024 * card["limits"].get("ram_kb", np.inf)
        is_over = card["runtime"] == "c" and arena > room
        for_tflm = [
            "For TFLite Micro:",
            f"  Arena     {arena:,} bytes on the device, with the kernels' scratch"
            + f". That does not fit in {room:,.0f}, so use the C library" * is_over,
            f"  Flash     {card['flash_bytes']:,} bytes, without the interpreter",
            f"Verified: TFLite Micro agrees with the integer model on {card['agreement']:.1%} of "
            f"{'a sample of ' * is_sample}the examples."
            if card["agreement"]
            else "  This arena is a prediction. "
            f"{missing_extra('Checking model.tflite in TFLite Micro', 'tflm')}",
        ]
        in_c = ["The C library:", *summary(card["c"], examples)]
        lines = [
            f"Wrote trial {self.trial} to {self.folder}: {', '.join(names)}",
            *(f"  {title:<9} {text}" for title, text in self.facts),
            *(in_c + for_tflm if card["runtime"] == "c" else for_tflm + in_c),
            *projects.summary(card["project"]),
        ]
        if advice := card.get("rounding_advice"):
            lines += [
                f"Rounding to integers cost more than a point of {card['metric']} on these test "
                "examples.",
                advice,
            ]
        return "\n".join(lines)


def exported(
    run: FinishedRun, out: Location | None = None, trial: int | None = None, name: str | None = None
) -> Export:
    """Checks a trained model, and writes its files and their card.

    Card:
        trial: The number of the model's trial.
        name: The prefix of the C symbols from `--name`, or null.
        task: The task's `name`, such as `classify`.
        input: The input's `kind` (`pictures`, `values`, `sounds` or `sensors`), `shape` (height,
            width, channels), `scale` and `zero_point`. Pictures have `colour` (`rgb` or `grey`),
            `resize` (`stretch` or `center_crop`) and, if deeper than 8 bits, the `levels` that are
            `black` and `white`. Sounds and sensors have the `front_end` that turns samples into the
            input, and sensors their `channels`, `centres` and `gains`.
        sure: The task's calibrated threshold or interval, with its guarantee as a sentence in
            `promise`. For a stream, `events` has the threshold and the measured rate of false
            alarms.
        recalibrated: The name of the `data` and the number of `examples` on which `evaluate`
            calibrated `sure`, or null.
        teacher, pretrained: The `name`, `licence` and any `revision` of the teacher and of the
            pretrained network, or null.
        project: The firmware project's `sdk`, `runtime`, `sensor` (null for the serial port) and
            `notes`, or null.
        rounding_advice: If int8 costs more than a point of the score, the tensor at fault and the
            remedy. Otherwise null.
        files: The SHA-256 of each other file of the export.
    """
    emit(StageBegan("", "export"))
    folder = output_folder(out or run.folder / EXPORT)
    chosen, target = Deliverable.of(run, trial), run.target
    model = chosen.with_float_form
    kept = _in_place_of_data(run, chosen)
    card = described(model, target, run.limits)
    card["c"]["flash_bytes"] += model.architecture.task.answer_bytes
    if not chosen.promise.get("events"):  # so the C has no stream
        card["c"].pop("stream_bytes", None)
    card |= {"task": run.task.contract(), "input": chosen.input, "sure": chosen.promise}
    card |= {"teacher": chosen.finalist.teacher, "trial": chosen.finalist.trial, "name": name}
    card["recalibrated"] = chosen.recalibration and chosen.recalibration.for_card()
    card["pretrained"] = chosen.finalist.pretrained
    written = {backend: backend.files(model.integers, card) for backend in target.back_ends()}
    files = {"model.onnx": model.as_onnx()} | dict(ChainMap(*written.values()))
    project = target.project(card, files)
    files = {**project.files, **files} if project else files
    card["project"] = project and project.facts
    earlier = replaceable(folder, files, earlier_card(folder, "operators"))
    card |= verified(kept or measured(chosen), written, card)
    is_notable = card["accuracy_float"] - card["accuracy_int8"] > NOTABLE_LOSS
    card["rounding_advice"] = (
        rounding_advice(model, chosen.dataset, run.task) if is_notable and not kept else None
    )
    card = publish_with_card(folder, files, card, earlier)
    latency = card["costs"].get("latency_ms") if target.is_device else None
    facts = [
        (as_title(card["metric"].removeprefix("balanced ")), _score_text(card)),
        (
            "Work",
            f"{card['macs_count']:,} MACs"
            + (f", {time_text(latency, target.time_range)}" if latency else ""),
        ),
        *run.task.promise_facts(chosen.promise),
    ]
    export = Export(card["trial"], folder, (*sorted(files), CARD), card, facts)
    emit(StageEnded("", "export", export))
    return export


def _score_text(card: Mapping[str, Any]) -> str:
    found = Score(card["accuracy_int8"], card["interval"], card["test_images"], card["test_groups"])
    rounding = rounding_text(card["accuracy_float"], found.accuracy)
    return f"{found.headline()}. {rounding} {card['test_basis']}".strip()


def described(model: QuantizedModel, target: Target, limits: Limits) -> dict[str, Any]:
    """The card's entries that need no data. It refuses a model that breaks a limit.

    Card:
        hwnas: The version that wrote the card.
        architecture: The network as text.
        classes: The names of the classes, in the order of the outputs.
        output: The `scale` and `zero_point` of the int8 outputs.
        runtime: What runs the model on the board: `c` or `tflm`.
        macs_count: The multiply-accumulates of one inference.
        board, costs, limits: The board, the model's predicted costs on it, and the limits that they
            were checked against.
        latency_range_ms: The shortest and longest time to expect on the board, or null.
    """
    architecture = model.architecture
    costs = target.trained_costs(architecture, model.integers)
    if broken := limits.broken_by(costs):
        raise HwnasError(
            f"The model needs {cost_text({name: costs[name] for name in broken})}, past the limit "
            f"of {cost_text(broken)}. Nothing was written. Give hwnas train the same limits, or "
            "pick a smaller trained model with --trial."
        )
    return {
        "hwnas": __version__,
        "architecture": str(architecture),
        "classes": list(model.classes),
        "output": asdict(model.output),
        "runtime": target.back_end().runtime,
        **ChainMap(*(backend.describe(model.integers) for backend in target.back_ends())),
        "macs_count": macs(architecture),
        "board": target.board_name,
        "costs": dict(costs),
        "latency_range_ms": [costs["latency_ms"] * end for end in target.time_range or ()] or None,
        "limits": {name: limit for name, limit in limits.items() if np.isfinite(limit)},
    }


def measured(chosen: Deliverable) -> Evidence:
    """Scores the model on its test split."""
    model, splits = chosen.model, chosen.data.splits
    test = splits.scored[0].divide(MAX_TEST_IMAGES, 0, "export")[0]
    notify(f"Scoring {len(test):,} test examples.")
    test = splits.on_device("test", test, model.input_shape)
    return Evidence.on(chosen, test, model.raw_logits(test))


def verified(
    evidence: Evidence, written: Mapping[Backend, Mapping[str, bytes]], card: Mapping[str, Any]
) -> dict[str, Any]:
    """The card's entries from running each back end's files, which must all give exactly the
    integer model's outputs.

    Card:
        verified: Whether the board's runtime ran the test examples on this machine.
        verified_examples: The number of test examples that the files were checked on. If the data
            is gone, these are the few that the run keeps.
    """
    runs = [
        backend.verify(files, card, evidence.inputs, evidence.outputs, evidence.samples)
        for backend, files in written.items()
    ]
    return {
        **evidence.scores,
        "verified": runs[0].logits is not None,
        "verified_examples": len(evidence.inputs),
        **ChainMap(*(dict(run.entries) for run in runs)),
    }


def _in_place_of_data(run: FinishedRun, chosen: Deliverable) -> Evidence | None:
    """What the run keeps of its test split, if its data is gone or has changed. None if the data
    is as the training saw it."""
    try:
        require_same_test_split(run, chosen)
        return None
    except Exception as error:  # a user's own DataModule may raise anything
        if run.names_data:
            raise
        lack = error
    if not (kept := Evidence.read(run.folder, chosen.finalist.folder)):
        raise HwnasError(
            f"{lack} The run keeps no test examples of this model, so export needs its data. If "
            "that has moved, give --data.path."
        ) from lack
    try:
        chosen.promise  # noqa: B018
    except Exception as error:
        if str(error) != str(lack):
            raise
        raise HwnasError(
            f"{lack} A key of sure, or a board on which the stream decides at another rate, "
            "calibrates the promise again, and that needs the data. If it has moved, give "
            "--data.path. Or calibrate on new data, with hwnas evaluate --calibrate."
        ) from error
    notify(
        f"The run's data is gone or has changed: {lack}\nSo the scores are those that the training "
        f"measured, and the files are verified on the {counted(len(kept.inputs), 'test example')} "
        "that the run keeps."
    )
    if not (chosen.recalibration or run.sure_changes) or chosen.task is run.task:
        return kept  # no threshold has moved the score
    basis = f"{kept.scores['test_basis']} It was measured before the recalibration.".strip()
    return replace(kept, scores={**kept.scores, "test_basis": basis})


def require_same_test_split(run: FinishedRun, chosen: Deliverable) -> None:
    """Refuses data whose test examples are not those that the run's winner was scored on."""
    winner, dataset, test = Winner.read(run.folder), chosen.dataset, chosen.data.test_split
    is_same = winner.test_data == dataset.digest(test)
    if not winner.test_data:  # format 1 kept only the score, which is the same on any machine
        model = QuantizedModel.load(model_path(run.folder, winner.folder))
        outputs = model.dequantized(model.raw_logits(test))
        found = run.task.score(outputs, test, dataset.balanced_metric)
        is_same = abs(found.accuracy - winner.test_int8) < 1e-5
    require(
        is_same,
        "The test split has changed since the training, so it may now hold examples that the model "
        f"has seen. Restore it, or to accept it, run: hwnas train {run.quoted}",
    )
