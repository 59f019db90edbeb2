"""Installs outside the checkout. The dependencies are borrowed from this environment."""

import os
import shutil
import subprocess
import sys

from tests.helpers import ROOT, summary_of
from tests.test_docs import PLAIN

PIP = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
OFFLINE = "--no-deps", "--no-build-isolation", "--no-index"


def installed(requirement, site):
    subprocess.run([*PIP, "install", *OFFLINE, "--no-compile", "-t", site, requirement], check=True)
    files = (path for path in (site / "hwnas").rglob("*") if path.is_file())
    return {path.relative_to(site): path.read_bytes() for path in files}


def test_a_copy_from_a_wheel_or_git_searches_and_builds_from_an_empty_folder(tmp_path):
    copy = tmp_path / "source"
    for name in ("hwnas", "configs"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    subprocess.run([*PIP, "wheel", *OFFLINE, copy], check=True)
    [wheel] = tmp_path.glob("*.whl")
    for step in ("init -q", "add .", "-c user.name=test -c user.email=test commit -qm test"):
        subprocess.run(["git", *step.split()], cwd=copy, check=True)
    from_git = installed(f"git+{copy.as_uri()}", tmp_path / "from_git")
    assert installed(wheel, tmp_path / "site") == from_git
    shutil.rmtree(copy)
    (empty := tmp_path / "empty").mkdir()
    options = {"cwd": empty, "env": {**os.environ, "PYTHONPATH": str(tmp_path / "site")}}
    code = "from hwnas.config.shipped import FOLDER; print(FOLDER)"
    assert str(tmp_path) in subprocess.check_output(
        [sys.executable, "-c", code], text=True, **options
    )
    arguments = "build", "Digits", "--out=run", "--limits.macs_count=3e4", "--train.epochs=1"
    arguments += "--max_evaluations=2", "--stopper=NoStopper", "--proxy.min_steps=0", *PLAIN
    arguments += ("--teacher=null",)
    subprocess.run([tmp_path / "site/bin/hwnas", *arguments], check=True, **options)
    assert summary_of(empty / "run")["evaluated"] == 2
    self_test = "cc -std=c99 -I. *.c test/main.c -o self_test && ./self_test"
    subprocess.run(self_test, shell=True, check=True, cwd=empty / "run/export/c")
