"""Installs outside the checkout. The dependencies are borrowed from this environment."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, SERIAL, summary_of

PIP = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
OFFLINE = "--no-deps", "--no-build-isolation", "--no-index"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_searches_from_an_empty_folder(tmp_path, source):
    copy = tmp_path / "source"
    for name in ("hwnas", "configs"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, copy], check=True)
        [requirement] = tmp_path.glob("*.whl")
    else:
        for step in ("init -q", "add .", "-c user.name=test -c user.email=test commit -qm test"):
            subprocess.run(["git", *step.split()], cwd=copy, check=True)
        requirement = f"git+{copy.as_uri()}"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", "site", requirement], check=True)
    shutil.rmtree(copy)
    (empty := tmp_path / "empty").mkdir()
    options = {"cwd": empty, "env": {**os.environ, "PYTHONPATH": str(tmp_path / "site")}}
    code = "from hwnas.config.shipped import FOLDER; print(FOLDER)"
    assert str(tmp_path) in subprocess.check_output(
        [sys.executable, "-c", code], text=True, **options
    )
    arguments = "fit", "--config", "smoke", *SERIAL, "--max_proposals=2", "--run_dir=run"
    subprocess.run([tmp_path / "site/bin/hwnas", *arguments], check=True, **options)
    assert summary_of(empty / "run")["evaluated"] == 2
