import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import warnings
from contextlib import suppress

import psutil
import pytest
import yaml

import hwnas
from hwnas import spaces
from hwnas.config.lightning_cli import PARTS
from hwnas.config.shipped import config_names
from tests.helpers import (
    SERIAL,
    all_dead,
    events,
    parsed,
    start_command,
    summary_of,
    trial_rows,
    wait_until,
)

SMOKE = ("fit", "--config", "configs/smoke.yaml")


@pytest.fixture
def table(table_csv):
    return ("fit", "--config", "table", f"--space.path={table_csv}", "--max_evaluations=30")


def test_the_command_shortens_openmps_spin_before_torch_reads_it():
    code = "from hwnas.cli import main; main(['boards']); import torch"
    variables = {k: v for k, v in os.environ.items() if k != "GOMP_SPINCOUNT"}
    variables["OMP_DISPLAY_ENV"] = "verbose"
    shown = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True)
    assert b"GOMP_SPINCOUNT = '10000'" in shown.stderr


def test_help_imports_nothing_heavy():
    code = "import sys; from hwnas.cli import main; main(['--help']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "quickstart" in output
    assert not {"torch", "numpy", "lightning"} & set(output.split())


def test_a_search_on_images_and_a_sweep_that_shares_its_trainings(cli):
    status, output, errors = cli(*SMOKE, *SERIAL, "--run_dir=run")
    summary, rows = summary_of("run"), trial_rows("run")
    assert (status, errors) == (0, "")
    assert "trained candidates only" in output
    assert summary["best"]["description"] in output
    assert summary["proposed"] == len(rows) == 40
    assert summary["pruned"] == sum(row["status"] == "pruned" for row in rows) > 0
    assert summary["best"]["reward"] == max(float(row["reward"] or "-inf") for row in rows)
    topologies = {tuple(row.values())[2:7] for row in rows if row["reward"]}
    assert summary["trainings"] == len(topologies) == summary["evaluated"] - summary["cache_hits"]

    assert cli("fit", "--config", "run/config.yaml", "--run_dir=again")[0] == 0
    assert trial_rows("again") == rows
    assert summary_of("again")["trainings"] == 0


@pytest.mark.parametrize("family", ["lenet", "resnet", "mobilenet"])
def test_the_papers_configs_hold_its_settings(family):
    config = parsed(["--config", f"aci_{family}"])
    data, fraction, epochs = {
        "lenet": ("MNIST", 0.1, 5), "resnet": ("CIFAR10", 0.1, 5), "mobilenet": ("CIFAR100", 0.3, 15),
    }[family]  # fmt: skip
    assert type(config.build("data")).__name__ == data
    assert (config.build("proxy").fraction, config.values.trainer.max_epochs) == (fraction, epochs)
    filter, gate = config.build("filter"), config.build("gate")
    assert (type(filter).__name__, filter.delta, filter.gamma, gate.warmup) == (
        "ACI",
        0.1,
        0.05,
        100,
    )
    assert type(config.build("proposer")).__name__ == "PaperPPO"
    assert config.values.max_proposals == 1000


@pytest.mark.parametrize("name", config_names())
def test_any_class_can_be_switched_in_without_warnings(name, capfd):
    switches = {
        "space": "MobileNet", "target": "Analytical", "objective": "Accuracy", "data": "MNIST",
        "proposer": "Evolution", "filter": "NoFilter", "executor": "Serial", "model": "Classifier",
        "loss": "CrossEntropy", "stopper": "Race", "task": "Classify",
    }  # fmt: skip
    assert set(switches) == set(PARTS)
    arguments = [
        "--config",
        name,
        "--filter.delta=0.3",
        *(f"--{k}={v}" for k, v in switches.items()),
    ]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        config = parsed(arguments)
        assert {key: type(config.build(key)).__name__ for key in switches} == switches
    assert config.build("filter").delta == 0.3
    assert (caught, capfd.readouterr().err) == ([], "")


@pytest.mark.parametrize("space", ["LeNet", "ResNet", "MobileNet", "Layerwise"])
def test_another_space_does_not_inherit_the_widths_of_deploy(space):
    switched = parsed(["--config", "deploy", f"--space={space}"]).build("space")
    assert switched.knobs == getattr(spaces, space)().knobs


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--filter.delta=1.5"], "filter.delta must lie strictly between 0 and 1"),
        (["--filter=ACY"], "no class 'ACY'. Did you mean ACI?"),
        (["--filter=mypackage.Mine"], "mypackage"),
        (["--filter.detla=0.1"], "detla"),
        (["--gate.warmpu=3"], "Did you mean gate.warmup?"),
        (["--gate.tau=high"], "gate.tau"),
        (["--max_proposals=-1"], "max_proposals must be above 0"),
        (["--filter.delta=0.01"], "set gate.warmup to 198 or more"),
        (["--filter=Recall", "--gate.audit_rate=0"], "gate.audit_rate above 0"),
        (["--data=Arrays"], "data.path"),
        (["--data=Arrays", "--data.path=absent.npz"], "no file"),
        (["--data=Arrays", f"--data.path={__file__}"], "not a readable .npz"),
        (
            ['--limits={"memory_kb": 0.01}'],
            "limit of memory_kb 0.01. The nearest is 8x8x1 > plain4k3@4b",
        ),
        (['--limits={"rom_kb": 1}'], "no cost named 'rom_kb'"),
        (["--trainer.accelerator=abacus"], "abacus"),
    ],
)
def test_bad_input_stops_before_anything_is_written(refusal, tmp_path, arguments, cause):
    assert cause in refusal(*SMOKE, "--run_dir=run", *arguments)
    assert not (tmp_path / "run").exists()


def test_bad_configs(refusal, tmp_path):
    assert "--filter.delta comes before --config" in refusal(
        "fit", "--filter.delta=0.3", *SMOKE[1:]
    )
    assert "shipped configs are" in refusal("fit", "--config", "absent.yaml")
    for text, cause in [("gate: [", "mine.yaml"), ("gat: {tau: 1}", "gat"), ("- 1", "mine.yaml")]:
        (tmp_path / "mine.yaml").write_text(text)
        assert cause in refusal("fit", "--config", "mine.yaml")


def test_resume_extends_and_refuses_changes(cli, refusal, table, table_csv):
    assert cli(*table, "--run_dir=run", "--max_evaluations=12")[0] == 0
    assert "Resuming after 12" in cli(*table, "--run_dir=run")[1]
    cli(*table, "--run_dir=whole")
    assert trial_rows("run") == trial_rows("whole")
    assert "filter.delta=0.1" in refusal(*table, "--run_dir=run", "--filter.delta=0.2")
    assert 'proposer="Guided"' in refusal(*table, "--run_dir=run", "--proposer=Random")
    assert "limits" in refusal(*table, "--run_dir=run", '--limits={"size_kb": 9}')
    table_csv.write_text(table_csv.read_text().replace("0.6", "0.5"))
    assert "table has changed" in refusal(*table, "--run_dir=run")


def test_a_folder_of_other_files_is_not_overwritten(refusal, table, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert "nothing was overwritten" in refusal(*table, "--run_dir=.")
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_a_long_stretch_of_pruning_is_reported(cli, table):
    arguments = "--proposer=Random", "--filter=ACI", "--gate.warmup=20", "--gate.tau=5"
    assert "100 proposals in a row" in cli(*table, *arguments, "--max_proposals=150")[1]


def test_fit_from_python_with_a_scikit_learn_surrogate(table_csv, tmp_path):
    overrides = {
        "space.path": table_csv, "proposer": "Random", "filter": "ACI", "gate.warmup": 40,
        "filter.surrogate": "sklearn.linear_model.Ridge", "filter.surrogate.alpha": 0.01,
        "limits": {"size_kb": 9}, "run_dir": "run",
    }  # fmt: skip
    summary = hwnas.fit("table", overrides)
    assert summary.evaluated == 100
    assert summary.pruned > 0
    saved = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())
    assert "Ridge" in json.dumps(saved["filter"])


def test_a_terminal_gets_a_live_line(table):
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "hwnas", *table]
    process = subprocess.Popen(command, stdout=writer, env={**os.environ, "TERM": "xterm"})
    os.close(writer)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(reader, 4096):
            screen += chunk
    assert process.wait() == 0
    assert b"trained 30/30" in screen
    assert b"\x1b[2K" in screen


def test_signals_stop_cleanly_and_a_resumed_run_equals_an_unbroken_one(cli):
    arguments = (*SMOKE, "--max_proposals=24")
    one, two = ("--executor.workers=1",), ("--executor.workers=2",)
    statuses = {signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGKILL: -9}
    stops = [(SERIAL, signal.SIGTERM), (two, signal.SIGINT), (one, signal.SIGKILL)]
    for executor, number in stops:
        goal = len(events("run", "result")) + 2
        process = start_command(*arguments, *executor, "--run_dir=run", "--cache_dir=null")
        wait_until(lambda goal=goal: len(events("run", "result")) >= goal, process)
        workers = psutil.Process(process.pid).children()
        process.send_signal(number)
        _, errors = process.communicate(timeout=60)
        assert process.returncode == (status := statuses[number])
        assert errors == (
            "" if status < 0 else "Interrupted. To resume: hwnas fit --config run/config.yaml\n"
        )
        wait_until(lambda workers=workers: all_dead(workers))
    assert cli(*arguments, *SERIAL, "--run_dir=whole")[0] == 0
    assert cli(*arguments, *SERIAL, "--run_dir=run")[0] == 0
    assert trial_rows("run") == trial_rows("whole")


def test_a_copied_run_resumes_in_its_own_folder(cli, table):
    cli(*table, "--run_dir=first")
    shutil.copytree("first", "copy")
    assert cli("fit", "--config", "copy/config.yaml", "--max_evaluations=32")[0] == 0
    assert [summary_of(run)["evaluated"] for run in ("first", "copy")] == [30, 32]


@pytest.mark.parametrize(
    ("config", "space", "bits"), [("deploy", "LeNet", (4, 8)), ("sequential", "Edge", (8,))]
)
def test_another_space_keeps_its_own_defaults(config, space, bits):
    assert parsed(["--config", config, f"--space={space}"]).build("space").bits == bits
