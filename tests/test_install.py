"""Installs outside the checkout. The dependencies are borrowed from this environment."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

from hwnas import __version__
from tests.helpers import ROOT, summary_of
from tests.test_docs import PLAIN

PIP = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
OFFLINE = "--no-deps", "--no-build-isolation", "--no-index"
# Both commands share a process, since its imports take longer than they do.
BOTH = """
import sys, hwnas.cli
assert hwnas.__file__.startswith(sys.argv[1])
sys.exit(any(hwnas.cli.main(command.split()) for command in sys.argv[2:]))
"""


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_a_wheel_from_git_has_every_file_and_searches_and_builds_from_an_empty_folder(tmp_path):
    copy, site = tmp_path / "source", tmp_path / "site"
    for name in ("hwnas", "configs"):
        shutil.copytree(
            ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    for step in ("init -q", "add .", "-c user.name=test -c user.email=test commit -qm test"):
        subprocess.run(["git", *step.split()], cwd=copy, check=True)
    subprocess.run([*PIP, "wheel", *OFFLINE, f"git+{copy.as_uri()}"], check=True)
    [wheel] = tmp_path.glob("*.whl")
    subprocess.run([*PIP, "install", *OFFLINE, "--no-compile", "-t", site, wheel], check=True)
    (copy / "configs").rename(copy / "hwnas/configs")
    assert files_in(site / "hwnas") == files_in(copy / "hwnas")
    shutil.rmtree(copy)

    (empty := tmp_path / "empty").mkdir()
    options = {"cwd": empty, "env": {**os.environ, "PYTHONPATH": str(site)}, "text": True}
    assert __version__ in subprocess.check_output([site / "bin/hwnas", "--version"], **options)
    brief = f"--max_evaluations=1 --trainer.max_epochs=1 --proxy.max_images=64 {' '.join(PLAIN)}"
    fit = f"fit --config aci_resnet --data=Digits --run_dir=searched {brief}"
    build = f"build Digits --limits.macs_count=3e4 --train.epochs=1 --stopper=NoStopper {brief}"
    subprocess.run([sys.executable, "-c", BOTH, site, fit, build], check=True, **options)
    assert summary_of(empty / "searched")["evaluated"] == 1
    card = json.loads((empty / "runs/digits-stm32f401re/export/card.json").read_text())
    assert card["c"]["verified"]  # with its self-test


def test_every_import_is_of_a_declared_dependency():
    def plain(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [own for name, own in project["optional-dependencies"].items() if name != "dev"]
    declared = {plain(name) for names in (project["dependencies"], *extras) for name in names}
    code = "\n".join(path.read_text() for path in (ROOT / "hwnas").rglob("*.py"))
    found = re.findall(r"^ *(?:from (\w+)[\w.]* import |import (\w+)(?:[\w.]*$|[\w.]* as |[\w.]*  #))", code, re.M)  # fmt: skip
    imported = {*map("".join, found)} - sys.stdlib_module_names - {"hwnas"}
    providers = packages_distributions()
    assert {"numpy", "sklearn", "wandb"} < imported
    assert not [one for one in imported if not declared & {*map(plain, providers.get(one, [one]))}]
