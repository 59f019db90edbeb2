"""The full training of one candidate, down to integers."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hwnas.architecture import Architecture
from hwnas.backends.integer_model import Affine
from hwnas.data.batches import Augmentation, Batches
from hwnas.data.dataset import Dataset
from hwnas.networks.network import Network
from hwnas.support.errors import require
from hwnas.support.files import write_versioned
from hwnas.support.seeding import derive_seed
from hwnas.training.checkpoints import ArchiveCheckpoints, Progress
from hwnas.training.classifier import Classifier
from hwnas.training.data import ProxyData
from hwnas.training.proxy import DIVERGED
from hwnas.training.quantize import QuantizationAware, observe, to_integers
from hwnas.training.trained import Trained, accuracy, predictions
from hwnas.training.trainers import TrainerTemplate, isolated
from hwnas.trials.evaluator import Evaluator
from hwnas.trials.trial import Candidate, Outcome

FORMAT_VERSION = 1
MODEL, SCORES = "model.npz", "scores.json"
DEFAULT_EPOCHS = 30, 100
RANGE_BATCHES, RANGE_BATCH_SIZE = 32, 32
TUNING_SHARE, TUNING_LR = 0.1, 5e-4


@dataclass(frozen=True)
class Training:
    """The recipe of `hwnas train`: Muon on a one-cycle schedule, with the search's augmentation.

    Args:
        top: How many of the best candidates are trained.
        epochs: Null takes those that show about `images` images, from 30 to 100.
        lr: The peak learning rate.
        weight_decay: The decay of convolution and dense weights.
        label_smoothing: The share of each label that is spread over all classes.
        batch_size: Images a step. Small data gets smaller batches, for eight steps an epoch.
        tolerance: Quantization-aware fine-tuning follows if rounding costs more validation
            accuracy than this.
        seed: Seeds the weights and the batches.
        images: Sets the epochs where they are null.
    """

    top: int = 3
    epochs: int | None = None
    lr: float = 0.02
    weight_decay: float = 0.05
    label_smoothing: float = 0.05
    batch_size: int = 128
    tolerance: float = 0.004
    seed: int = 0
    images: int = 500_000

    def __post_init__(self) -> None:
        require(self.top > 0, f"train.top must be above 0, not {self.top}.")
        require(self.epochs is None or self.epochs > 0, "train.epochs must be above 0.")
        require(self.images > 0, f"train.images must be above 0, not {self.images}.")
        require(self.lr > 0 and self.weight_decay >= 0, "train.lr or .weight_decay is too low.")
        require(0 <= self.label_smoothing < 1, "train.label_smoothing must lie in [0, 1).")
        require(self.batch_size >= 4, f"train.batch_size must be 4 or more: {self.batch_size}.")


class FullTraining(Evaluator):
    """Keeps each training in a folder named after all that decides it, so that the same command
    resumes it and another recipe leaves it alone. The accuracy is the integer model's."""

    def __init__(
        self,
        dataset: Dataset,
        training: Training,
        augmentation: Augmentation,
        model: Classifier,
        trainer: TrainerTemplate,
        root: Path,
        recipe: Mapping[str, Any] | None = None,
    ) -> None:
        self.dataset, self.training, self.augmentation = dataset, training, augmentation
        self.model, self.trainer, self.root = model, trainer, root.absolute()
        self.gpus = trainer.gpus
        fewest, most = DEFAULT_EPOCHS
        self.epochs = training.epochs or min(
            max(training.images // len(dataset.train), fewest), most
        )
        settings = asdict(replace(training, top=1, epochs=self.epochs))
        del settings["images"]  # it acts only through the epochs
        self._setting = (
            f"{dataset.fingerprint()} {dataset.class_names} {settings} {augmentation} {recipe}"
        )

    def folder(self, architecture: Architecture) -> Path:
        return (
            self.root / hashlib.sha256(f"{architecture} {self._setting}".encode()).hexdigest()[:12]
        )

    def evaluate(self, candidate: Candidate, threads: int) -> Outcome:
        architecture = candidate.architecture
        assert architecture is not None
        (folder := self.folder(architecture)).mkdir(parents=True, exist_ok=True)
        dataset = self.dataset.resized(architecture.task.input_shape)
        seed = derive_seed(self.training.seed, architecture.topology)
        title = f"trial {candidate.knobs['trial']}"
        with isolated(seed, threads):
            network = Network(architecture).to(memory_format=torch.channels_last)
            self._fit(network, dataset, seed, folder / "float.checkpoint", title)
            if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
                return Outcome(failure=DIVERGED.replace("model.lr", "train.lr"))
            trained, scores = self._quantize(network.folded(), dataset, seed, folder, title)
        trained.save(folder / MODEL)
        write_versioned(folder / SCORES, FORMAT_VERSION, scores)
        for checkpoint in folder.glob("*.checkpoint"):
            checkpoint.unlink()
        return Outcome(scores["validation_int8"], trained=True)

    def _fit(self, network: nn.Module, dataset: Dataset, seed: int, path: Path, title: str) -> None:
        training, template = self.training, copy.deepcopy(self.model)
        template.label_smoothing = training.label_smoothing
        options: dict[str, Any] = {"max_epochs": self.epochs}
        if isinstance(network, QuantizationAware):
            template.lr, template.weight_decay, template.optimizer = TUNING_LR, 0.0, "adamw"
            options = {"max_epochs": max(2, round(TUNING_SHARE * self.epochs)), "precision": "32"}
        else:
            template.lr, template.weight_decay = training.lr, training.weight_decay
            template.optimizer = "muon"
        trainer = self.trainer.build(
            **options,
            **_NO_SHORTCUTS,
            callbacks=[Progress(path, title)],
            plugins=[ArchiveCheckpoints()],
        )
        data = ProxyData(dataset, training.batch_size, self.augmentation, seed)
        module = template.around(network, dataset)
        trainer.fit(module, datamodule=data, ckpt_path=path if path.exists() else None)

    def _quantize(
        self, folded: Network, dataset: Dataset, seed: int, folder: Path, title: str
    ) -> tuple[Trained, dict[str, Any]]:
        def ranges(network: Network) -> list[Affine]:
            batches = Batches(dataset, dataset.train, RANGE_BATCH_SIZE, Augmentation(0), seed)
            return observe(network, (x for x, _ in islice(batches, RANGE_BATCHES)), dataset)

        def rounded(network: Network, tensors: list[Affine]) -> Trained:
            integers = to_integers(network, tensors, dataset.scale)
            return Trained(folded, integers, dataset.class_names, dataset.offset, dataset.scale)

        def score(logits: Any) -> float:
            split = dataset.validation
            return accuracy(predictions(logits, split), split, dataset.balanced_metric)

        trained = rounded(folded, tensors := ranges(folded))
        in_float, in_integers = score(trained.float_logits), score(trained.integer_logits)
        scores = {"validation_float": in_float, "validation_int8": in_integers, "fine_tuned": False}
        if in_float - in_integers > self.training.tolerance:
            aware = QuantizationAware(folded, tensors).train()
            self._fit(aware, dataset, seed + 1, folder / "tuning.checkpoint", f"{title}, quantized")
            network = aware.finished()
            tuned = rounded(network, [*tensors[:-1], ranges(network)[-1]])
            if (after := score(tuned.integer_logits)) >= in_integers:
                return tuned, scores | {"validation_int8": after, "fine_tuned": True}
        return trained, scores


# What the config's trainer does to shorten a proxy must not shorten the real training.
_NO_SHORTCUTS = {
    "max_steps": -1,
    "max_time": None,
    "min_epochs": None,
    "limit_train_batches": None,
    "limit_val_batches": 0,
}
