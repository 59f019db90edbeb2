"""`export`: checks a trained model against its limits and its runtime, and only then writes it."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hwnas import __version__
from hwnas.api.deliverable import Deliverable, input_contract, stored_model
from hwnas.api.finished_run import FinishedRun
from hwnas.api.run import CARD, CARD_FORMAT, EXPORT
from hwnas.architecture.graph import macs
from hwnas.backends.base import Backend
from hwnas.backends.onnx_file import serialize_onnx
from hwnas.config import Overrides
from hwnas.data.base import Resize
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.scoring import clean_score, metric_name, score
from hwnas.runs.folder import Location
from hwnas.runs.upgrades import EXPORTED_FILES
from hwnas.runs.winner import Score, Winner, leak_lines
from hwnas.support.errors import HwnasError, missing_extra, require
from hwnas.support.files import read_versioned, versioned
from hwnas.support.process import library_call
from hwnas.support.publishing import publish
from hwnas.targets import Target
from hwnas.training.rounding_advice import NOTABLE_LOSS, rounding_advice
from hwnas.training.trained import TrainedModel, accuracy, predictions, raw_batches
from hwnas.trials.limits import Limits
from hwnas.trials.trial import cost_text

MIN_AGREEMENT = 0.99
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
        lines = [
            f"Wrote trial {self.trial} to {self.folder}: {', '.join(self.files)}",
            f"  Accuracy  {card['accuracy_int8']:.2%} int8, {card['accuracy_float']:.2%} float",
            f"  Flash     {card['flash_bytes']:,} bytes",
            f"  Arena     {card['arena_bytes']:,} bytes; allocate {card['device_arena_bytes']:,} "
            "on the device, with the kernels' scratch",
            f"  Work      {card['macs_count']:,} MACs{time}",
            f"  Not sure  {card['sure']['promise']}",
            f"Verified: TFLite Micro agrees with PyTorch on {card['agreement']:.1%} of the images."
            if card["verified"]
            else "This export is unverified: accuracy and arena are predictions. "
            f"{missing_extra('Running it in TFLite Micro', 'tflm')}",
        ]
        lines += leak_lines(card["test_leaked"], card["test_clean"] and Score(**card["test_clean"]))
        if advice := card.get("rounding_advice"):
            lines += [
                "Rounding to integers cost more than a point of accuracy on these test images.",
                advice,
            ]
        return "\n".join(lines)


@library_call()
def export(
    run: Location,
    overrides: Overrides = None,
    *,
    out: Location | None = None,
    trial: int | None = None,
) -> Export:
    """Writes a trained model's files for a board, all of them or none. It only reads the run.

    Args:
        run: The run's folder, or a `Run` or `Summary` of it.
        overrides: Keys of the run's config, such as `target.name` to check another board.
        out: The folder to write. None is `export` in the run's.
        trial: Export the best model of this trained trial, in place of the winner.
    """
    finished = FinishedRun(run, overrides, ("data", "target", "limits", "sure"))
    folder = Path(out).expanduser() if out else finished.folder / EXPORT
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file. --out names a folder.")
    chosen = Deliverable(finished, trial)
    winner, finalist, trained, target = (
        chosen.winner,
        chosen.finalist,
        chosen.model,
        finished.target,
    )
    dataset, test = chosen.dataset, chosen.data.test_split
    require(
        _has_the_same_test_split(winner, finished.folder, dataset, test),
        "The test split has changed since the training, so it may now hold images that the model "
        f"has seen. Restore it, or to accept it, run: hwnas train {finished.quoted}",
    )
    card = described(trained, target, finished.limits, dataset, chosen.data.resize)
    card["sure"] = asdict(chosen.threshold) | {"promise": str(chosen.threshold)}
    card["teacher"] = finalist.teacher
    files = {"model.onnx": as_onnx(trained)} | target.back_end().files(trained.integers, card)
    earlier = _own_files(folder, files)
    card |= measured(trained, target.back_end(), test, dataset.balanced_metric)
    is_notable = card["accuracy_float"] - card["accuracy_int8"] > NOTABLE_LOSS
    card["rounding_advice"] = rounding_advice(trained, dataset) if is_notable else None
    card |= {
        "trial": finalist.trial,
        "files": {name: _sha256(file) for name, file in files.items()},
    }
    publish(folder, {CARD: versioned(CARD_FORMAT, card).encode()} | files, earlier)
    latency = card["costs"].get("latency_ms") if target.is_device else None
    return Export(
        finalist.trial, folder, (*sorted(files), CARD), {"format": CARD_FORMAT} | card, latency
    )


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
        **target.back_end().describe(trained.integers),
        "macs_count": macs(architecture),
        "board": target.board_name,
        "costs": dict(costs),
        "limits": {name: limit for name, limit in limits.items() if np.isfinite(limit)},
    }


def measured(
    trained: TrainedModel, backend: Backend, test: Examples, balanced: bool
) -> dict[str, Any]:
    """The card's entries from the real runtime. Without one, PyTorch's figures stand."""
    test = test.divide(MAX_TEST_IMAGES, 0, "export")[0]
    test = test.resized(trained.network.architecture.task.input_shape)
    print(f"Scoring {len(test):,} test images.", flush=True)
    predicted, agreement = predictions(trained.integer_logits, test), None
    inputs = (trained.quantized(images).permute(0, 2, 3, 1) for images in raw_batches(test))
    if verified := backend.verify(trained.integers, (x.numpy().astype(np.int8) for x in inputs)):
        expected, predicted = predicted, verified.logits.argmax(1)
        agreement = float(np.mean(predicted == expected))
        require(
            agreement >= MIN_AGREEMENT,
            f"{backend.runtime} agrees with the quantized PyTorch model on only {agreement:.1%} of "
            f"the test images, and {MIN_AGREEMENT:.0%} are needed. Nothing was written.",
        )
    whole, clean = score(predicted, test, balanced), clean_score(predicted, test, balanced)
    return {
        "metric": metric_name(balanced),
        "test_images": len(test),
        "test_groups": whole.groups,
        "test_leaked": test.leaked_count,
        "test_clean": clean and asdict(clean),
        "interval": whole.interval,
        "accuracy_float": accuracy(predictions(trained.float_logits, test), test, balanced),
        "accuracy_int8": accuracy(predicted, test, balanced),
        "verified": bool(verified),
        "agreement": agreement,
        "arena_used_bytes": verified and verified.arena_used_bytes,
    }


def _has_the_same_test_split(winner: Winner, run: Path, dataset: Dataset, test: Examples) -> bool:
    if winner.test_data:
        return winner.test_data == dataset.digest(test)
    # Format 1 kept only the scores. Integer arithmetic gives the same one on any machine.
    scores = stored_model(run, winner.folder).test_scores(test, dataset.balanced_metric)
    return abs(scores[1] - winner.test_int8) < 1e-5


def as_onnx(trained: TrainedModel) -> bytes:
    parameters = (
        {name: parameter.detach().numpy() for name, parameter in layer.named_parameters()}
        for _, layer in trained.network.weighted_layers()
    )
    return serialize_onnx(trained.network.graph, parameters, trained.offset, trained.scale)


def _own_files(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """Those of an earlier export, as its card lists them. Any other in the way is refused."""
    own = []
    with suppress(HwnasError):
        card = read_versioned(folder / CARD, CARD_FORMAT, "hwnas export", "hwnas", "operators")
        listed = card.get("files") or dict.fromkeys(EXPORTED_FILES)
        own = [CARD] + [
            path.name
            for path in folder.iterdir()
            if path.name in listed and listed[path.name] in (None, _sha256(path.read_bytes()))
        ]
    foreign = [name for name in (CARD, *files) if (folder / name).exists() and name not in own]
    require(
        not foreign,
        f"{folder} holds {', '.join(foreign)}, which hwnas did not write or which has been edited. "
        "Nothing was written. Move that away, or choose another --out.",
    )
    return own


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
