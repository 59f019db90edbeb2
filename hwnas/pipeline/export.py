"""`export`: checks a trained model against its limits and its runtime, and only then writes it."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hwnas import __version__
from hwnas.api.run import CARD, EXPORT
from hwnas.architecture.graph import macs
from hwnas.backends.base import Backend
from hwnas.backends.c.backend import summary
from hwnas.backends.tflm.backend import sample_size
from hwnas.data.base import Resize
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.scoring import accuracy, metric_name, score
from hwnas.data.splits import Splits
from hwnas.pipeline.deliverable import Deliverable, input_contract, stored_model
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.pipeline.owned_files import earlier_card, output_folder, publish_with_card, replaceable
from hwnas.runs.folder import Location
from hwnas.runs.scores import Score, rounding_text
from hwnas.runs.winner import Winner
from hwnas.support.errors import HwnasError, missing_extra, require
from hwnas.targets import Target
from hwnas.training.rounding_advice import NOTABLE_LOSS, rounding_advice
from hwnas.training.trained import TrainedModel, predictions
from hwnas.trials.limits import Limits
from hwnas.trials.trial import cost_text

MAX_TEST_IMAGES = 10_000


@dataclass(frozen=True)
class Export:
    """`card` is the content of `card.json`. The latency is None unless the target is a device."""

    trial: int
    folder: Path
    files: Sequence[str]
    card: Mapping[str, Any]
    latency_ms: float | None

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        card, time = self.card, f", roughly {self.latency_ms:.3g} ms" if self.latency_ms else ""
        names = sorted({name.partition("/")[0] + "/" * ("/" in name) for name in self.files})
        is_sample = card["runtime"] == "c" and card["test_images"] > sample_size(card["macs_count"])
        for_tflm = [
            "For TFLite Micro:",
            f"  Arena     {card['arena_bytes']:,} bytes; allocate {card['device_arena_bytes']:,} "
            "on the device, with the kernels' scratch",
            f"  Flash     {card['flash_bytes']:,} bytes, without the interpreter",
            f"Verified: TFLite Micro agrees with the integer model on {card['agreement']:.1%} of "
            f"{'a sample of ' * is_sample}the examples."
            if card["agreement"]
            else "These files are unverified: their arena is a prediction. "
            f"{missing_extra('Running them in TFLite Micro', 'tflm')}",
        ]
        in_c = ["The C library:", *summary(card["c"], f"all {card['test_images']:,} test examples")]
        lines = [
            f"Wrote trial {self.trial} to {self.folder}: {', '.join(names)}",
            f"  Accuracy  {accuracy_text(card)}",
            f"  Work      {card['macs_count']:,} MACs{time}",
            f"  Not sure  {card['sure']['promise']}",
            *(
                f"  Events    {one['promise']}"
                for one in filter(None, [card["sure"].get("events")])
            ),
            *(in_c + for_tflm if card["runtime"] == "c" else for_tflm + in_c),
        ]
        if advice := card.get("rounding_advice"):
            lines += [
                "Rounding to integers cost more than a point of accuracy on these test examples.",
                advice,
            ]
        return "\n".join(lines)


def accuracy_text(card: Mapping[str, Any]) -> str:
    """A card's score, with its interval and its basis."""
    found = Score(card["accuracy_int8"], card["interval"], card["test_images"], card["test_groups"])
    rounding = rounding_text(card["accuracy_float"], found.accuracy)
    return f"{found.headline()}. {rounding} {card['test_basis']}".strip()


def exported(
    finished: FinishedRun,
    out: Location | None = None,
    trial: int | None = None,
    name: str | None = None,
) -> Export:
    folder = output_folder(out or finished.folder / EXPORT)
    chosen = Deliverable(finished, trial)
    trained, target = chosen.model, finished.target
    dataset, test = chosen.dataset, chosen.data.test_split
    require(
        has_the_same_test_split(chosen.winner, finished.folder, dataset, test),
        "The test split has changed since the training, so it may now hold examples that the model "
        f"has seen. Restore it, or to accept it, run: hwnas train {finished.quoted}",
    )
    card = described(trained, target, finished.limits, dataset, chosen.data.resize)
    card["sure"] = chosen.threshold.for_card()
    card |= {"teacher": chosen.finalist.teacher, "trial": chosen.finalist.trial, "name": name}
    written = {backend: backend.files(trained.integers, card) for backend in target.back_ends()}
    files = {"model.onnx": trained.as_onnx()} | dict(ChainMap(*written.values()))
    earlier = replaceable(folder, files, earlier_card(folder, "operators"))
    card |= measured(trained, written, card, chosen.data.splits)
    is_notable = card["accuracy_float"] - card["accuracy_int8"] > NOTABLE_LOSS
    card["rounding_advice"] = rounding_advice(trained, dataset) if is_notable else None
    card = publish_with_card(folder, files, card, earlier)
    latency = card["costs"].get("latency_ms") if target.is_device else None
    return Export(card["trial"], folder, (*sorted(files), CARD), card, latency)


def described(
    trained: TrainedModel, target: Target, limits: Limits, dataset: Dataset, resize: Resize
) -> dict[str, Any]:
    """The card's entries that need no test image."""
    architecture = trained.network.architecture
    costs = target.trained_costs(architecture, trained.integers)
    if broken := limits.broken_by(costs):
        raise HwnasError(
            f"The model needs {cost_text({name: costs[name] for name in broken})}, past the limit "
            f"of {cost_text(broken)}. Nothing was written. Give hwnas train the same limits, or "
            "pick a smaller trained model with --trial."
        )
    return {
        "hwnas": __version__,
        "architecture": str(architecture),
        "classes": list(trained.classes),
        "input": input_contract(trained, dataset, resize),
        "output": asdict(trained.integers.tensors[-1]),
        "runtime": target.back_end().runtime,
        **ChainMap(*(backend.describe(trained.integers) for backend in target.back_ends())),
        "macs_count": macs(architecture),
        "board": target.board_name,
        "costs": dict(costs),
        "limits": {name: limit for name, limit in limits.items() if np.isfinite(limit)},
    }


def measured(
    trained: TrainedModel,
    written: Mapping[Backend, Mapping[str, bytes]],
    card: Mapping[str, Any],
    splits: Splits,
) -> dict[str, Any]:
    """The card's entries from running each back end's files. The accuracy is that in the first's
    runtime, or without it, the integer model's."""
    (clean, basis), whole, balanced = splits.scored, splits.test, splits.dataset.balanced_metric
    assert whole is not None
    test = clean.divide(MAX_TEST_IMAGES, 0, "export")[0]
    print(f"Scoring {len(test):,} test examples.", flush=True)
    test = splits.on_device("test", test, trained.input_shape)
    inputs = np.concatenate([*map(trained.inputs, test.batches())])
    expected = trained.raw_logits(test)
    samples = test.kind.samples(test)
    runs = [
        backend.verify(files, card, inputs, expected, samples) for backend, files in written.items()
    ]
    predicted = (expected if runs[0].logits is None else runs[0].logits).argmax(1)
    found = score(predicted, test, balanced)
    return {
        "metric": metric_name(balanced),
        "test_images": len(test),
        "test_groups": found.groups,
        "test_leaked": whole.leaked_count,
        "test_clean": asdict(found) if len(clean) < len(whole) else None,
        "test_basis": basis,
        "interval": found.interval,
        "accuracy_float": accuracy(predictions(trained.float_logits, test), test, balanced),
        "accuracy_int8": found.accuracy,
        "verified": runs[0].logits is not None,
        **ChainMap(*(dict(run.entries) for run in runs)),
    }


def has_the_same_test_split(winner: Winner, run: Path, dataset: Dataset, test: Examples) -> bool:
    if winner.test_data:
        return winner.test_data == dataset.digest(test)
    # Format 1 kept only the scores. Integer arithmetic gives the same one on any machine.
    model = stored_model(run, winner.folder)
    predicted = model.raw_logits(test.resized(model.input_shape)).argmax(1)
    return abs(accuracy(predicted, test, dataset.balanced_metric) - winner.test_int8) < 1e-5
