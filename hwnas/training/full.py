"""The full training of one candidate, down to integers."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from hwnas.architecture import Architecture
from hwnas.data.dataset import Dataset
from hwnas.events import notify
from hwnas.networks.network import Network
from hwnas.runs.identity import digest
from hwnas.support.errors import require
from hwnas.support.files import read_versioned, write_versioned
from hwnas.support.parts import defaults_of
from hwnas.support.seeding import derive_seed
from hwnas.training.checkpoints import Checkpoints
from hwnas.training.classifier import Classifier, Optimizer
from hwnas.training.data import epochs_for, judged, steps_an_epoch
from hwnas.training.inheritance import can_inherit, inherit
from hwnas.training.recipe import DIVERGED, Recipe, RecipeEvaluator, has_diverged, new_network
from hwnas.training.rounding import rounded_model
from hwnas.training.rounding_advice import NOTABLE_LOSS, rounding_advice
from hwnas.training.soup import Soup, ingredient_steps
from hwnas.training.trained import MODEL, TrainedModel
from hwnas.training.trainers import isolated
from hwnas.trials.trial import Candidate, Outcome

SCORES, SCORES_FORMAT = "scores.json", 1
SCORE_KEYS = ("validation_float", "validation_int8", "fine_tuned")
DEFAULT_EPOCHS = 30, 100
LONG_TRAINING = {"lr": 0.02, "weight_decay": 0.05, "label_smoothing": 0.05}
MOST_DECAY = 1.0
CHANCE_ANSWERS = 4.5  # rounding changes a few answers either way
SMALLEST_BATCH, BATCHES_AN_EPOCH = 32, 12
TUNING_SHARE, TUNING = 0.1, {"lr": 5e-4, "weight_decay": 0.0, "optimizer": "adamw"}
# What the search's trainer does to shorten a proxy must not shorten the real training.
NO_SHORTCUTS = {"max_steps": -1, "max_time": None, "min_epochs": None, "limit_train_batches": None}


@dataclass(frozen=True)
class FullTraining:
    """The full training of `hwnas train` and `hwnas build`.

    Args:
        top: How many of the best candidates are trained.
        epochs: The number of epochs. Null takes 30 to 100, enough to show about `images` examples,
            and more if needed to reach `min_steps`. A pretrained classifier splits those into
            short fine-tunings, and averages their weights. A number is always one training.
        lr: The peak learning rate. Null is `model.lr` if you set that, or else 0.02.
        weight_decay: The weight decay. Null is `model.weight_decay` if you set that, or else 0.05.
        label_smoothing: The label smoothing. Null is `model.label_smoothing` if you set that, or
            else 0.05.
        batch_size: The batch size. It is lowered on small data, to give eight steps an epoch.
        tolerance: Quantization-aware fine-tuning follows if rounding costs more validation accuracy
            than this.
        seed: Seeds the weights and the batches.
        images: The number of examples to show in all, if `epochs` is null.
        optimizer: The optimizer. A `model.optimizer` that you set replaces this default.
        ranges: How each tensor's int8 range is chosen. `extremes` takes its minimum and maximum.
            `least_loss`, which null means, takes the range that changes the network's answers
            least.
        min_steps: The fewest steps, if `epochs` is null. On small data, the batch size is then
            halved, down to 32, until an epoch has 12 steps.
        total_decay: Raises the default weight decay until the product of learning rate, decay and
            steps reaches this value. A short training is then regularized as much as a long one.
    """

    top: int = 3
    epochs: int | None = None
    lr: float | None = None
    weight_decay: float | None = None
    label_smoothing: float | None = None
    batch_size: int = 128
    tolerance: float = 0.004
    seed: int = 0
    images: int = 500_000
    optimizer: Optimizer = "muon"
    ranges: Literal["least_loss", "extremes"] | None = None
    min_steps: int = 0
    total_decay: float = 0.0

    def __post_init__(self) -> None:
        require(self.top > 0, f"train.top must be above 0, not {self.top}.")
        require(self.epochs is None or self.epochs > 0, "train.epochs must be above 0.")
        require(self.images > 0, f"train.images must be above 0, not {self.images}.")
        require(self.min_steps >= 0, f"train.min_steps must be 0 or more, not {self.min_steps}.")
        require(self.total_decay >= 0, "train.total_decay must be 0 or more.")
        require(self.lr is None or self.lr > 0, f"train.lr must be above 0, not {self.lr}.")
        require((self.weight_decay or 0) >= 0, "train.weight_decay must be 0 or more.")
        require(0 <= (self.label_smoothing or 0) < 1, "train.label_smoothing must lie in [0, 1).")
        require(self.batch_size >= 4, f"train.batch_size must be 4 or more: {self.batch_size}.")

    def with_batches_for(self, examples: int) -> "FullTraining":
        size = self.batch_size
        if self.min_steps and self.epochs is None:
            while size >= 2 * SMALLEST_BATCH and examples < BATCHES_AN_EPOCH * size:
                size //= 2
        return replace(self, batch_size=size)

    def resolved(self, recipe: Recipe, examples: int, pinned: Mapping[str, Any]) -> "FullTraining":
        """A copy with no null left. `pinned` values overrule its own."""
        names = "epochs", *LONG_TRAINING
        given = {k: v for k in names if (v := getattr(self, k)) is not None} | dict(pinned)
        fewest, most = DEFAULT_EPOCHS
        epochs = min(max(self.images // examples, fewest), most)
        epochs = max(epochs, epochs_for(self.min_steps, examples, self.batch_size))
        usual = {k for k in LONG_TRAINING if getattr(recipe.model, k) == defaults_of(Classifier)[k]}
        long = {k: v if k in usual else getattr(recipe.model, k) for k, v in LONG_TRAINING.items()}
        values: dict[str, Any] = {"epochs": epochs, **long, **given}
        if "weight_decay" in usual - given.keys():
            steps = values["epochs"] * steps_an_epoch(examples, self.batch_size)
            decay = min(round(self.total_decay / values["lr"] / steps, 3), MOST_DECAY)
            values["weight_decay"] = max(values["weight_decay"], decay)
        return replace(self, **values, ranges=self.ranges or "least_loss")


@dataclass(frozen=True)
class Pinned:
    """What a call fixes in a full training, beyond the keys of `train`.

    Attributes:
        values: Those of `train` that a key of `model` or `trainer` sets.
        batch_size: Whether small data leaves it as it is.
        shortcuts: The trainer's arguments that may shorten this training too.
        epochs_are_planned: Whether `train.epochs` comes from a plan, and not from the user.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    batch_size: bool = False
    shortcuts: Collection[str] = ()
    epochs_are_planned: bool = False


class Length(NamedTuple):
    """A schedule that replaces the evaluator's own, and may change after each pause."""

    epochs: int
    epoch_steps: int
    tuning_epochs: int


@dataclass(frozen=True, kw_only=True)
class TrainingJob(Candidate):
    """One trial's full training, up to the epoch `step` or to its end."""

    trial: int
    length: Length | None = None


class Paused(Outcome):
    """The outcome of a job that has reached its `step`, and has no score yet."""


class FullEvaluator(RecipeEvaluator):
    """Keeps each training in a folder named after all that decides it, so that the same command
    resumes it and another recipe leaves it alone. The accuracy is the integer model's.

    Where jobs bring their own `Length`, `paced` names that series. `start` has the first weights.
    """

    def __init__(
        self,
        dataset: Dataset,
        plan: FullTraining,
        recipe: Recipe,
        root: Path,
        pinned: Pinned | None = None,
        teacher: Mapping[str, str | None] | None = None,
        paced: str | None = None,
        start: Path | None = None,
    ) -> None:
        self._start = start and TrainedModel.load(start)
        self._resized: Dataset | None = None
        self.teacher = teacher  # the credit of the one whose targets `dataset` holds
        self.dataset, self.root = dataset, root.absolute()
        pinned = pinned or Pinned()
        is_free = plan.epochs is None or pinned.epochs_are_planned
        self._may_split = is_free and not ("epochs" in pinned.values or pinned.shortcuts)
        if not pinned.batch_size:
            plan = plan.with_batches_for(len(dataset.train) + len(dataset.unlabelled or ()))
        self.plan = plan = plan.resolved(recipe, len(dataset.train), pinned.values)
        trainer = {k: v for k, v in NO_SHORTCUTS.items() if k not in pinned.shortcuts}
        self.recipe = recipe.changed(
            {name: getattr(plan, name) for name in defaults_of(Classifier)},
            trainer | {"max_epochs": plan.epochs},
        )
        self.data_digest = dataset.digest()
        settings = plan.batch_size, plan.tolerance, plan.seed, plan.ranges
        known_by = self.data_digest, dataset.class_names, self.recipe.parts, settings
        self._digest = digest(*known_by, *filter(None, [dataset.teaching, paced]))

    def folder(self, architecture: Architecture) -> Path:
        soup = ["soup"] * self._is_soup(architecture)
        return self.root / digest(architecture.as_data(), self._digest, *soup)[:12]

    def _is_soup(self, architecture: Architecture) -> bool:
        return self._may_split and bool(architecture.pretrained) and self.recipe.task.has_classes

    def credit(self, architecture: Architecture) -> Mapping[str, str | None] | None:
        """The name and licence of the public weights that it starts from."""
        own = (one.credit for one in self.recipe.sources if one.identity == architecture.pretrained)
        return next(own, None)

    def scores(self, architecture: Architecture) -> dict[str, Any] | None:
        """The validation scores, or None unless its training has finished."""
        if not (path := self.folder(architecture) / SCORES).exists():
            return None
        stored = read_versioned(path, SCORES_FORMAT, "hwnas train", *SCORE_KEYS)
        return {key: stored[key] for key in SCORE_KEYS}

    def evaluate(self, candidate: Candidate, threads: int) -> Outcome:
        architecture = candidate.architecture
        assert isinstance(candidate, TrainingJob) and architecture is not None
        (folder := self.folder(architecture)).mkdir(parents=True, exist_ok=True)
        dataset, trial, length = self._fitted_to(architecture), candidate.trial, candidate.length
        seed = derive_seed(self.plan.seed, architecture.topology)
        recipe = self.recipe
        epochs = max(2, round(TUNING_SHARE * (self.plan.epochs or 0)))
        with isolated(seed, threads):
            if length:
                schedule = {"limit_train_batches": length.epoch_steps}
                recipe, epochs = recipe.changed({}, schedule), length.tuning_epochs
            network = self._in_float(candidate, architecture, dataset, recipe, seed)
            if isinstance(network, Outcome):
                return network
            tuning = recipe.changed(TUNING, {"max_epochs": epochs, "precision": "32"})
            checkpoints = Checkpoints(
                folder / "tuning.checkpoint", trial=trial, is_fine_tuning=True
            )
            trained, scores = rounded_model(
                network.folded(),
                dataset,
                tuning,
                checkpoints,
                seed=seed,
                batch_size=self.plan.batch_size,
                tolerance=self.plan.tolerance,
                moves_ranges=self.plan.ranges != "extremes",
            )
            lost = scores["validation_float"] - scores["validation_int8"]
            if lost > max(NOTABLE_LOSS, CHANCE_ANSWERS / len(dataset.validation)):
                advice = rounding_advice(trained, dataset, self.recipe.task)
                notify(f"  trial {trial}: int8 costs {100 * lost:.1f} points. {advice}")
        trained.save(folder / MODEL)
        write_versioned(folder / SCORES, SCORES_FORMAT, scores)
        for checkpoint in folder.glob("*.checkpoint"):
            checkpoint.unlink()
        return Outcome(scores["validation_int8"], trained=True)

    def _in_float(
        self,
        job: TrainingJob,
        architecture: Architecture,
        dataset: Dataset,
        recipe: Recipe,
        seed: int,
    ) -> Network | Outcome:
        """The trained network, or the outcome of a job that pauses or fails before that."""
        batch_size, each = self.plan.batch_size, math.inf
        usual = self.plan.epochs or 0, steps_an_epoch(len(dataset.train), batch_size)
        epochs, epoch_steps = job.length[:2] if job.length else usual
        if self._is_soup(architecture):
            each = ingredient_steps(dataset, batch_size) / epoch_steps
        soup, network = Soup(self.folder(architecture), epochs, each), new_network(architecture)
        if not soup.has_begun:
            recipe.start(network, dataset)
            if self._start and can_inherit(architecture, self._start.architecture):
                inherit(network, self._start, dataset, recipe.task)
            soup.start_from(network)
        while not soup.is_done:
            own_seed = derive_seed(seed, "ingredient", soup.begin) if soup.begin else seed
            if soup.begin:  # as fresh as one that is resumed
                torch.manual_seed(own_seed)
                network = new_network(architecture)
            soup.load_into(network)
            checkpoints = Checkpoints(
                soup.checkpoint,
                job.step and job.step - soup.begin,
                job.trial,
                is_quiet=bool(job.length),
                other_epochs=(soup.begin, epochs - soup.end),
            )
            own = recipe.changed({}, {"max_epochs": soup.end - soup.begin})
            own.fit(network, own.data(dataset, batch_size, own_seed), checkpoints)
            if has_diverged(network):
                return Outcome(failure=DIVERGED.format("train"))
            if checkpoints.is_at_rung:
                return Paused(trained=True)
            soup.add(network)
        soup.load_into(network)
        return network

    def _fitted_to(self, architecture: Architecture) -> Dataset:
        """The resized examples, which are kept from one segment of a training to the next."""
        shape = architecture.task.input_shape
        if not self._resized or self._resized.train.shape != shape:
            self._resized = judged(self.dataset.resized(shape), self.recipe.task)
        return self._resized
