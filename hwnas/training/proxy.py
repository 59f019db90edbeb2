"""Scores a candidate by a short training, and never runs the same one twice."""

import hashlib
import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch

from hwnas.architecture import Architecture
from hwnas.data.batches import Augmentation
from hwnas.data.dataset import Dataset
from hwnas.networks.archive import packed, unpacked
from hwnas.networks.network import Network
from hwnas.support.seeding import derive_seed
from hwnas.training.cache import Cache
from hwnas.training.classifier import Classifier
from hwnas.training.data import Proxy, ProxyData
from hwnas.training.fake_quantization import FakeQuantization
from hwnas.training.trainers import TrainerTemplate, isolated
from hwnas.trials.evaluator import Evaluator
from hwnas.trials.trial import Candidate, Outcome

TRAINING_VERSION = 1
"""Raise it with any change that alters a proxy result, so that old cache entries stop matching."""
DIVERGED = "training diverged: the weights are no longer finite. Try a lower model.lr."


class ProxyEvaluator(Evaluator):
    """`recipe` is whatever identifies `model` and `trainer` in a cache key."""

    def __init__(
        self,
        dataset: Dataset,
        proxy: Proxy,
        augmentation: Augmentation,
        model: Classifier,
        trainer: TrainerTemplate,
        cache: Cache | None = None,
        recipe: Mapping[str, Any] | None = None,
    ) -> None:
        self.dataset = proxy.subset(dataset)
        self.proxy, self.augmentation = proxy, augmentation
        self.model, self.trainer, self.cache = model, trainer, cache
        self.gpus = trainer.gpus
        self._setting = json.dumps(
            [self.dataset.fingerprint(), proxy.batch_size, proxy.seed, repr(augmentation), recipe],
            sort_keys=True,
            default=str,
        )

    def shared_work(self, candidate: Candidate) -> Hashable | None:
        return _architecture(candidate).topology if self.cache else None

    def recall(self, candidate: Candidate, threads: int) -> Outcome | None:
        key = self._key("score", _architecture(candidate), threads)
        stored = self.cache.get(key) if self.cache else None
        return None if stored is None else _outcome(json.loads(stored), trained=False)

    def evaluate(self, candidate: Candidate, threads: int) -> Outcome:
        if known := self.recall(candidate, threads):
            return known
        architecture = _architecture(candidate)
        seed = derive_seed(self.proxy.seed, architecture.topology)
        with isolated(seed, threads):
            network = Network(architecture).to(memory_format=torch.channels_last)
            dataset = self.dataset.resized(architecture.task.input_shape)
            data = ProxyData(dataset, self.proxy.batch_size, self.augmentation, seed)
            trained = self._obtain_weights(network, data, threads)
            accuracy = self._score(network, data)
        if self.cache:
            self.cache.put(self._key("score", architecture, threads), json.dumps(accuracy).encode())
        return _outcome(accuracy, trained)

    def _obtain_weights(self, network: Network, data: ProxyData, threads: int) -> bool:
        """Fills the network from the cache or by training, and says whether it trained."""
        if self.cache is None:
            self._fit(network, data)
            return True
        key = self._key("weights", network.architecture.topology, threads)
        with self.cache.lock(key):
            stored = self.cache.get(key)
            if stored is None:
                self._fit(network, data)
                self.cache.put(key, packed(network.state_dict()))
                return True
        network.load_state_dict(unpacked(stored))
        return False

    def _fit(self, network: Network, data: ProxyData) -> None:
        self.trainer.for_fitting().fit(self.model.around(network, self.dataset), datamodule=data)
        network.zero_grad()

    def _score(self, network: Network, data: ProxyData) -> float | None:
        if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
            return None
        trainer = self.trainer.build(callbacks=[FakeQuantization()], precision="32-true")
        module = self.model.around(network, self.dataset)
        metrics = trainer.validate(module, datamodule=data, verbose=False)[0]
        return round(metrics["val_accuracy"], 6) if np.isfinite(metrics["val_loss"]) else None

    def _key(self, kind: str, architecture: Architecture, threads: int) -> str:
        code = (TRAINING_VERSION, torch.__version__, self.trainer.hardware(), threads)
        return hashlib.sha256(f"{kind} {architecture} {self._setting} {code}".encode()).hexdigest()


def _architecture(candidate: Candidate) -> Architecture:
    assert candidate.architecture is not None
    return candidate.architecture


def _outcome(accuracy: float | None, trained: bool) -> Outcome:
    failure = DIVERGED if accuracy is None else None
    return Outcome(accuracy, failure, trained=trained, cached=not trained)
