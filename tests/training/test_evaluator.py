import inspect
import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping

from hwnas import HwnasError
from hwnas.architecture import Architecture, Block
from hwnas.data import Digits
from hwnas.data.augmentation import Augmentation
from hwnas.networks.archive import packed, unpacked
from hwnas.networks.network import Network
from hwnas.tasks import Classify
from hwnas.training import Classifier
from hwnas.training.cache import Cache
from hwnas.training.classifier import one_cycle
from hwnas.training.data import Proxy
from hwnas.training.proxy import ProxyEvaluator
from hwnas.training.quantize import FakeQuantization, fake_quantize_weight
from hwnas.training.recipe import Recipe
from hwnas.training.trainers import TrainerTemplate
from hwnas.trials.trial import Candidate

DIGITS = Digits().dataset


def candidate(*bits):
    blocks = (Block("plain", 16, pool="max", bits=bits[0]), Block("separable", 32, 5, bits=bits[1]))
    return Candidate({}, {}, Architecture(blocks, Classify().shape(DIGITS)))


def evaluator(cache=None, seed=0, lr=0.01, **trainer):
    recipe = Recipe(Classifier(lr), TrainerTemplate({"max_epochs": 2, **trainer}), Augmentation())
    return ProxyEvaluator(DIGITS, Proxy(fraction=0.5, seed=seed), recipe, cache and Cache(cache))


def test_training_learns():
    assert evaluator(max_epochs=10).evaluate(candidate(8, 8), 1).accuracy > 0.9


def test_bit_variants_share_a_training_and_equal_fresh_results():
    cached, variants = evaluator("cache"), [(8, 8), (4, 8), (4, 4), (8, 8)]
    outcomes = [cached.evaluate(candidate(*bits), 1) for bits in variants]
    assert [(o.trained, o.cached) for o in outcomes] == [(True, False)] + [(False, True)] * 3
    fresh = [evaluator().evaluate(candidate(*bits), 1) for bits in variants]
    assert [o.accuracy for o in outcomes] == [o.accuracy for o in fresh]
    assert len({outcome.accuracy for outcome in outcomes}) > 1


def test_whatever_changes_the_result_misses_the_cache():
    evaluator("cache").evaluate(candidate(8, 8), 1)
    assert evaluator("cache").known_outcome(candidate(8, 8), 1)
    assert not evaluator("cache").known_outcome(candidate(8, 8), 2)
    assert not evaluator("cache", seed=1).known_outcome(candidate(8, 8), 1)
    assert not evaluator("cache", lr=0.02).known_outcome(candidate(8, 8), 1)


def test_a_damaged_entry_is_recomputed(tmp_path):
    first = evaluator("cache").evaluate(candidate(8, 4), 1)
    for entry in tmp_path.glob("cache/v1/entries/*"):
        entry.write_bytes(entry.read_bytes()[:-1] + b"7" * 2)
    assert evaluator("cache").evaluate(candidate(8, 4), 1) == first


def test_the_cache_evicts_what_was_used_longest_ago(tmp_path):
    cache = Cache("cache", max_mb=0.1)
    for index in range(30):
        cache.put(f"key{index}", bytes(10_000))
        os.utime(cache.folder / "entries" / f"key{index}", (index, index))
        assert cache.get("key0")
    assert cache.get("key29")
    assert cache.get("key1") is None
    assert sum(f.stat().st_size for f in tmp_path.glob("cache/v1/entries/*")) < 0.1 * 2**20


def test_processes_that_share_a_cache_compute_an_entry_once():
    code = (  # by its path, since its package loads Lightning
        f"import runpy, time; cache = runpy.run_path({inspect.getfile(Cache)!r})['Cache']('cache')\n"
        "for key in map(str, range(20)):\n"
        "    with cache.lock(key):\n"
        "        if not cache.get(key): time.sleep(0.1); cache.put(key, b'x'); print(key)"
    )
    agents = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in "ab"]
    computed = [int(key) for agent in agents for key in agent.communicate()[0].split()]
    assert sorted(computed) == list(range(20))


def test_divergence_is_a_failure():
    assert "diverged" in evaluator(lr=1e30).evaluate(candidate(8, 8), 1).failure


def test_candidates_share_no_callback_state_randomness_or_files():
    stopping = evaluator(max_epochs=3, callbacks=[EarlyStopping("val_loss", patience=1)])
    first = stopping.evaluate(candidate(8, 8), 1)
    state, files = torch.get_rng_state(), psutil.Process().num_fds()
    assert stopping.evaluate(candidate(8, 8), 1) == first
    assert torch.equal(state, torch.get_rng_state())
    assert psutil.Process().num_fds() <= files


def test_fake_quantization_gives_each_block_its_bits_and_leaves_the_weights():
    network = Network(candidate(4, 8).architecture)
    before = packed(network.state_dict())
    module, callback = SimpleNamespace(network=network), FakeQuantization()
    callback.on_validation_start(None, module)
    rounded = module.network
    callback.on_validation_end(None, module)
    assert module.network is network
    first, *_, dense = (layer.weight for _, layer in rounded.weighted_layers())
    for weights, limit in ((first[0], 7), (dense, 127)):
        levels = weights / weights.abs().max() * limit
        assert torch.allclose(levels, levels.round(), atol=1e-3)
    assert len(dense.unique()) > 15
    torch.testing.assert_close(network.state_dict(), unpacked(before))


def test_quantized_values():
    op = Network(candidate(4, 8).architecture).graph[0]
    rounded = fake_quantize_weight(op, torch.tensor([[0.7, -0.26, 0.04], [-1.4, 0.33, 0.0]]))
    assert rounded.flatten().tolist() == pytest.approx([0.7, -0.3, 0, -1.4, 0.4, 0])


def test_the_learning_rate_rises_and_then_decays():
    assert [one_cycle(step, 8) for step in (0, 1, 2, 7)] == pytest.approx(
        [1 / 4, 3 / 4, 11 / 12, 1 / 12]
    )


def test_a_bad_trainer_is_refused_before_training():
    with pytest.raises(HwnasError, match="trainer"):
        TrainerTemplate({"accelerator": "abacus"})
    with pytest.raises(HwnasError, match="max_epochs"):
        TrainerTemplate({"max_epochs": -1})
