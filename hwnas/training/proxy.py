"""Scores a candidate by a short training, and never runs the same one twice."""

import json
import math
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from hwnas.architecture import Architecture
from hwnas.data.dataset import Dataset
from hwnas.networks.archive import packed, unpacked
from hwnas.networks.network import Network
from hwnas.runs.identity import digest
from hwnas.runs.scores import Estimate
from hwnas.support.errors import require
from hwnas.support.files import write_atomically
from hwnas.support.seeding import derive_seed
from hwnas.training.cache import Cache
from hwnas.training.checkpoints import Checkpoints
from hwnas.training.data import Proxy, TrainingData, epochs_for, fitted_batch_size
from hwnas.training.recipe import DIVERGED, Recipe, RecipeEvaluator, new_network
from hwnas.training.trainers import isolated
from hwnas.trials.course import Course
from hwnas.trials.trial import Candidate, Outcome

TRAINING_VERSION = 5
"""Raise it with any change that alters a proxy result, so that old cache entries stop matching."""
COARSE_BELOW = 1000
SCRATCH_PASSES = 3  # an epoch, beside pretrained networks. It then gets about as near to its end


class ProxyEvaluator(RecipeEvaluator):
    """Scores candidates by short trainings. `checkpoints` keeps those between their rungs. One that
    is not found there starts again, which costs time and changes no result."""

    lack_of_rungs = "Rungs need a trainer.max_epochs of 2 or more, and no trainer.max_steps."

    def __init__(
        self,
        dataset: Dataset,
        proxy: Proxy,
        recipe: Recipe,
        cache: Cache | None = None,
        checkpoints: Cache | None = None,
    ) -> None:
        self.dataset = proxy.subset(dataset)
        self.proxy, self.cache = proxy, cache
        self.notes: list[str] = []
        images = len(self.dataset.validation)
        epochs = epochs_for(proxy.min_steps, len(self.dataset.train), proxy.batch_size)
        given, self._passes = recipe.trainer.arguments["max_epochs"] or 0, 1
        if 0 < given < epochs and recipe.sources:  # more rungs would cost more than they save
            self._passes = math.ceil(epochs / given)
        elif 0 < given < epochs:
            recipe = recipe.changed({}, {"max_epochs": epochs})
            self.notes.append(
                f"Each candidate trains for {epochs} epochs, to make up "
                f"proxy.min_steps={proxy.min_steps}."
            )
        self.recipe, self._checkpoints = recipe, checkpoints
        if checkpoints and recipe.trainer.arguments.get("max_steps", -1) < 0:
            self.course = Course.of_training(recipe.trainer.arguments["max_epochs"])
        self.score, has_classes = recipe.task.metric, recipe.task.has_classes
        require(has_classes or proxy.score != "likelihood", "proxy.score=likelihood needs classes.")
        is_coarse = proxy.score == "auto" and has_classes and images < COARSE_BELOW
        if proxy.score == "likelihood" or is_coarse:
            self.score = "likelihood"
            self.notes.append(
                f"Candidates are scored by their likelihood, exp(-loss), on {images:,} validation "
                "examples. It reads lower than accuracy."
            )
        self.data_digest = self.dataset.digest()
        self._setting = self.data_digest, proxy.batch_size, proxy.seed
        # A loss may read the examples' indices, which equal images need not share.
        indices = self.dataset.train.indices if recipe.loss else None
        others = self.dataset.unlabelled
        taught = (dataset.teaching, others and others.indices) if dataset.teaching else ()
        self._recipe_digest = digest(
            recipe.parts, indices, *taught, *(self._passes, SCRATCH_PASSES) * bool(recipe.sources)
        )
        self._score_kind = "score" if self.score == "accuracy" else self.score

    @property
    def examples_shown(self) -> int:
        """How many examples one whole training shows the network, with repeats."""
        examples, arguments = len(self.dataset.train), self.recipe.trainer.arguments
        batch_size = fitted_batch_size(examples, self.proxy.batch_size)
        lengths = (
            (arguments["max_epochs"] or 0) * examples * self._passes,
            arguments.get("max_steps", 0) * batch_size,
        )
        return int(min(length for length in lengths if length > 0))

    def shared_work(self, candidate: Candidate) -> Hashable | None:
        return _architecture(candidate).topology if self.cache else None

    def known_outcome(self, candidate: Candidate, threads: int) -> Outcome | None:
        stored = self._stored(
            _at(self._score_kind, candidate.step), _architecture(candidate), threads
        )
        return None if stored is None else _outcome(json.loads(stored), trained=False)

    def evaluate(self, candidate: Candidate, threads: int) -> Outcome:
        if known := self.known_outcome(candidate, threads):
            return known
        architecture = _architecture(candidate)
        seed = derive_seed(self.proxy.seed, architecture.topology)
        with isolated(seed, threads):
            network = new_network(architecture)
            dataset = self.dataset.resized(architecture.task.input_shape)
            data = self._data(dataset, architecture, seed)
            if candidate.step is None:
                trained = self._obtain_weights(network, data, threads)
            else:
                trained = self._fit(network, data, threads, candidate.step)
                self.recipe.refresh_norms(network, data)
            score = self.recipe.score(network, data, self.score)
        if self.cache:
            key = self._key(_at(self._score_kind, candidate.step), architecture, threads)
            self.cache.put(key, json.dumps(score).encode())
        return _outcome(score, trained)

    def _data(self, dataset: Dataset, architecture: Architecture, seed: int) -> TrainingData:
        """Beside pretrained networks, an epoch may be several passes over the examples."""
        batch_size, examples = self.proxy.batch_size, len(dataset.train)
        if self.recipe.sources:
            passes = self._passes * (1 if architecture.pretrained else SCRATCH_PASSES)
            again: Any = np.tile(np.arange(examples), passes)
            dataset = replace(dataset, train=dataset.train.subset(again))
            batch_size = fitted_batch_size(examples, batch_size)
        return self.recipe.data(dataset, batch_size, seed)

    def _obtain_weights(self, network: Network, data: TrainingData, threads: int) -> bool:
        """Fills the network from the cache or by training, and says whether it trained."""
        if self.cache is None:
            return self._fit(network, data, threads)
        topology = network.architecture.topology
        with self.cache.lock(key := self._key("weights", topology, threads)):
            stored = self._stored("weights", topology, threads)
            if stored is None:
                self._fit(network, data, threads)
                self.cache.put(key, packed(network.state_dict()))
                return True
        network.load_state_dict(unpacked(stored))
        return False

    def _fit(
        self, network: Network, data: TrainingData, threads: int, rung: int | None = None
    ) -> bool:
        """Trains from the latest checkpoint to a rung or the end. Says whether it trained."""
        if self._checkpoints is None:
            self.recipe.start(network, data.dataset)
            self.recipe.fit(network, data)
            return True
        keys = {
            step: self._key(_at("checkpoint", step), network.architecture.topology, threads)
            for step in reversed(self.course.pauses)
            if rung is None or step <= rung
        }
        with TemporaryDirectory(prefix="hwnas-") as folder:
            path, start = Path(folder, "checkpoint.npz"), 0
            for step, key in keys.items():
                if stored := self._checkpoints.get(key):
                    write_atomically(path, stored, durable=False)
                    start = step
                    break
            if not start:
                self.recipe.start(network, data.dataset)
            self.recipe.fit(network, data, Checkpoints(path, rung))
            if rung and start < rung and path.exists():  # a callback may have ended it before
                self._checkpoints.put(keys[rung], path.read_bytes())
        return start != rung

    def _stored(self, kind: str, architecture: Architecture, threads: int) -> bytes | None:
        return self.cache.get(self._key(kind, architecture, threads)) if self.cache else None

    def _key(self, kind: str, architecture: Architecture, threads: int) -> str:
        code = TRAINING_VERSION, torch.__version__, self.recipe.trainer.hardware(), threads
        return digest(kind, architecture.as_data(), self._setting, self._recipe_digest, code)


def _at(kind: str, step: int | None) -> str:
    return kind if step is None else f"{kind} at {step}"


def _architecture(candidate: Candidate) -> Architecture:
    assert candidate.architecture is not None
    return candidate.architecture


def _outcome(score: Estimate | None, trained: bool) -> Outcome:
    if score is None:
        return Outcome(failure=DIVERGED.format("model"), trained=trained, cached=not trained)
    value, interval = score
    return Outcome(value, trained=trained, cached=not trained, interval=interval)
