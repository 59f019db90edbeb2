"""Rungs of real trainings."""

import shutil
from dataclasses import replace
from pathlib import Path

from lightning import Callback

import hwnas
from hwnas.architecture import Architecture, Block
from hwnas.data import Digits
from hwnas.data.augmentation import Augmentation
from hwnas.tasks import Classify
from hwnas.training import Classifier
from hwnas.training.cache import Cache
from hwnas.training.data import Proxy
from hwnas.training.proxy import ProxyEvaluator
from hwnas.training.recipe import Recipe
from hwnas.training.trainers import TrainerTemplate
from hwnas.trials.trial import Candidate
from tests.helpers import SERIAL, summary_of
from tests.stoppers.curves import history

DIGITS, EPOCHS_RUN = Digits().dataset, []


class CountEpochs(Callback):
    def on_train_epoch_start(self, trainer, module):
        EPOCHS_RUN.append(trainer.current_epoch)


def evaluate(step, checkpoints=None, bits=8, cache=None):
    """The outcome, and the epochs that it took."""
    trainer = TrainerTemplate({"max_epochs": 4, "callbacks": [CountEpochs()]})
    recipe = Recipe(Classifier(optimizer="muon"), trainer, Augmentation(mixing=0.3, light=0.2))
    stores = {"cache": cache and Cache(cache), "checkpoints": checkpoints and Cache(checkpoints)}
    evaluator = ProxyEvaluator(DIGITS, Proxy(score="likelihood"), recipe, **stores)
    blocks = Block("plain", 16, bits=bits), Block("residual", 16, stride=2)
    EPOCHS_RUN.clear()
    candidate = Candidate({}, {}, Architecture(blocks, Classify().shape(DIGITS)))
    return evaluator.evaluate(replace(candidate, step=step), 1), [*EPOCHS_RUN]


def test_a_training_goes_on_from_its_rungs_to_exactly_the_unbroken_result():
    (first, second, last), epochs = zip(*(evaluate(n, "kept") for n in (1, 2, None)), strict=True)
    assert epochs == ([0], [1], [2, 3])
    assert last == evaluate(None)[0]
    assert 0.11 < first.accuracy < second.accuracy < last.accuracy
    shutil.rmtree("kept")
    assert evaluate(2, "kept") == (second, [0, 1])


def test_a_rung_is_cached_and_shared_between_bit_widths():
    fresh, _ = evaluate(2, "cache", cache="cache")
    again, other = (evaluate(2, "cache", bits, cache="cache") for bits in (8, 4))
    assert again == (replace(fresh, trained=False, cached=True), [])
    assert (other[0].cached, other[1]) == (True, [])
    assert other[0].accuracy == evaluate(2, "elsewhere", 4)[0].accuracy != fresh.accuracy


def test_fit_stops_candidates_on_workers_and_trains_the_winner(cli):
    keys = "--config=smoke", "--stopper=Halving", "--stopper.factor=2", "--trainer.max_epochs=4"
    keys += "--proposer=Random", "--max_proposals=6"
    pool = "--executor=Processes", "--executor.workers=2", "--executor.threads=1"
    pool += ("--executor.lookahead=1",)
    for name, cache, executor in (("run", "null", pool), ("cached", "cache", SERIAL)):
        assert cli("fit", *keys, *executor, f"--run_dir={name}", f"--cache_dir={cache}")[0] == 0
    assert history(hwnas.Run("run").trials) == history(hwnas.Run("cached").trials)
    assert summary_of("run")["stopped_early"] > 0
    assert not [path for path in Path("run").iterdir() if path.is_dir()]
    assert (
        cli(
            "train",
            "run",
            "--top=1",
            "--epochs=1",
            "--train.tolerance=1",
            *SERIAL,
            "--executor.workers=1",
        )[0]
        == 0
    )


def test_one_epoch_has_no_rung(refusal):
    keys = "--config=smoke", "--stopper=Race", "--trainer.max_epochs=1"
    assert "trainer.max_epochs of 2" in refusal("fit", *keys, "--cache_dir=null", "--run_dir=run")
    assert not Path("run").exists()
