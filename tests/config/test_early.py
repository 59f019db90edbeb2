"""Mistakes are refused, and runs are read, before torch is imported."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hwnas import HwnasError
from hwnas.config.early import TABLE, check_keys
from hwnas.config.resolved import Config
from hwnas.config.shipped import config_names
from tests.helpers import ROOT

CALLS = """
import json, sys
import hwnas.api.predicting
assert not {"sklearn", "scipy.stats"} & sys.modules.keys()
from hwnas.cli import main
from hwnas.pipeline.finished_run import FinishedRun

def refuses(call):
    try:
        call()
    except hwnas.HwnasError:
        return True

for words, status in json.loads(sys.argv[1]):
    assert main(words.split()) == status, words
    assert not {"torch", "lightning"} & sys.modules.keys(), words
assert refuses(lambda: hwnas.inspect("nope")) and refuses(lambda: hwnas.build("nope"))
assert refuses(lambda: hwnas.fit("smoke", {"filtr.delta": 1})) and refuses(lambda: hwnas.train("nope"))
run = FinishedRun("run")
assert not run.sure_changes and not run.is_retargeted and hwnas.Run("run").winner and run.task
assert not {"torch", "lightning"} & sys.modules.keys()
"""
MISTAKES = [
    "inspect nope", "inspect Digits --data.sed=1", "build nope", "build Digits --train.epoch_=1",
    "fit --config nope", "fit --config smoke --filtr.delta=1", "fit --config smoke --filter.delt=1",
    "train nope", "train run --bad.key=1", "export run --bad.key=1", "fit --config mine.yaml",
    "margin --config smoke --bad.key=1",
]  # fmt: skip


def test_the_table_is_the_parsers():
    table = runpy.run_path(str(ROOT / "tools/write_key_table.py"))["table"]
    assert TABLE.read_text() == table(), "Run tools/write_key_table.py."


@pytest.mark.parametrize(
    "keys",
    [
        {"filtr.delta": 1},
        {"filter.delt": 1},
        {"gate.tua": 1},
        {"max_evalutions": 1},
        {"filter": "Recall", "filter.gamma": 0.1},
        {"space.init_args.widht": [4]},
        {"trainer.max_epoch5": 1},
    ],
)
def test_it_words_a_refusal_as_the_parser_does(keys):
    with pytest.raises(HwnasError) as early:
        check_keys("smoke", keys)
    with pytest.raises(HwnasError) as parsed:
        Config("smoke", keys)
    assert str(early.value) == str(parsed.value)


@pytest.mark.parametrize(
    "text",
    [
        "max_evalutions: 1",
        "gate: {tua: 1}",
        "filter.delt: 1",
        "filter: {init_args: {delt: 1}}",
        "filter: {class_path: ACI, init_args: {gama: 1}}",
    ],
)
def test_it_refuses_a_files_key_as_the_parser_does(text):
    Path("mine.yaml").write_text(text)
    with pytest.raises(HwnasError) as early:
        check_keys("mine.yaml", None)
    with pytest.raises(HwnasError) as parsed:
        Config("mine.yaml")
    assert str(early.value) == str(parsed.value)


@pytest.mark.parametrize("name", config_names())
def test_a_shipped_config_passes(name):
    check_keys(name, None)


@pytest.mark.parametrize(
    "keys",
    [
        {"limits.anything": 1, "space.widths+": 16, "trainer.callbacks+": "Timer"},
        {"filter.surrogate": "hwnas.conformal.MLP", "filter.surrogate.epochs": 3},
        {"filter": "mine.ACI", "filter.window": 3},
        {"filter": {"class_path": "mine.Own"}, "filter.window": 3},
        {"config": '{"filter": "mine.Own"}', "filter.window": 3},
        {"filter.help": "", "print_config": "", "help": ""},
    ],
)
def test_what_it_cannot_judge_goes_on_to_the_parser(keys):
    check_keys("smoke", keys)


def test_mistakes_and_readers_of_a_run_import_no_torch():
    shutil.copytree(ROOT / "tests/released/format-1", "run")
    shutil.copytree(ROOT / "tests/released/0.2.0/own", "own")
    Path("mine.yaml").write_text("gate: {tua: 1}")
    calls = [(words, 1) for words in MISTAKES]
    calls += [(words, 0) for words in ("report run", "boards", "replay own")]
    done = subprocess.run(
        [sys.executable, "-c", CALLS, json.dumps(calls)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
