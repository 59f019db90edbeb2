import os
import shutil
import socket
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from tests.helpers import write_table

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

# A port of our own on which nothing listens.
(REFUSING := socket.socket()).bind(("127.0.0.1", 0))
# Only the test of real weights undoes these, in a process of its own.
os.environ.setdefault("HWNAS_USERS_HF_HOME", os.environ.get("HF_HOME", ""))
# Nothing else in the tests may call out, or touch the user's own cache, login or settings.
for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]
os.environ.update(
    WANDB_MODE="disabled",
    WANDB_ERROR_REPORTING="false",
    WANDB_BASE_URL=f"http://127.0.0.1:{REFUSING.getsockname()[1]}",
    HF_HUB_OFFLINE="1",
    HF_HOME=os.devnull,  # so that a build finds no weights that the user has downloaded
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    ORT_DISABLE_TELEMETRY="1",
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    GOMP_SPINCOUNT="10000",  # as in the command, or a test on two threads crawls beside another
)
# With it, each of the many child processes would compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "NETRC"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))


@pytest.fixture
def few_probes(monkeypatch):
    """For tests that do not judge how well the probes of `calibrate` are chosen."""
    monkeypatch.setattr("hwnas.targets.probes.POOL", 50)


@pytest.fixture
def brief_preparation(monkeypatch):
    """For tests that judge neither the choice of augmentation nor that of the proposals."""
    monkeypatch.setattr("hwnas.training.tiny.STEPS", 10)
    monkeypatch.setattr("hwnas.proposers.guided.proposer.REFERENCE_SIZE", 30)


@pytest.fixture(scope="session")
def shared_data():
    if "HWNAS_TEST_DATA" not in os.environ:
        pytest.skip("HWNAS_TEST_DATA does not name the folder of real images and tables")
    return Path(os.environ["HWNAS_TEST_DATA"])


@pytest.fixture(scope="session")
def browser():
    from tests.reports.browsing import Browser

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("neither chromium nor google-chrome is on the PATH")
    with closing(Browser(program)) as started:
        yield started


@pytest.fixture
def table_csv(tmp_path):
    return write_table(tmp_path / "table.csv")


@pytest.fixture
def cli(capfd):
    """Runs the command in this process, and returns its status, output and errors."""
    from hwnas.cli import main

    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def refusal(cli):
    """Runs a command that must fail, and returns its one-paragraph message."""

    def run(*arguments):
        status, _, errors = cli(*arguments)
        assert status == 1
        assert errors.startswith("hwnas: ")
        assert errors.count("\n") == 1
        return errors

    return run
