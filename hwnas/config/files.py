"""Reads config files, a run's own among them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from hwnas.runs import upgrades
from hwnas.runs.folder import CONFIG, JOURNAL
from hwnas.runs.settings import flat_settings
from hwnas.support.errors import HwnasError, require

PATH_KEYS = (
    "space.path", "data.path", "data.root", "data.unlabelled", "cache_dir", "target.latency_model",
    "proposer.margin", "teacher", "data.background",
)  # fmt: skip


def read_config(path: Path) -> dict[str, Any]:
    """Reads a config, and upgrades a run's own. Unlike the parser, it names a broken file."""
    try:
        content: dict[str, Any] = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise HwnasError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    require(isinstance(content, dict), f"{path} must hold keys and values, such as 'data: Digits'.")
    return upgrades.config(content) if _is_of_a_run(path) else content


def stored_config(run: Path) -> dict[str, Any]:
    """The keys that a run last had. A new run has none, and nor has one of `Search`."""
    return read_config(run / CONFIG) if _is_of_a_run(run / CONFIG) else {}


def _is_of_a_run(path: Path) -> bool:
    return path.name == CONFIG and path.exists() and path.with_name(JOURNAL).exists()


def moved_paths(path: Path, content: Mapping[str, Any]) -> dict[str, str]:
    """The keys of a run's config that follow the run to where it is now."""
    if not _is_of_a_run(path):
        return {}
    keys, found = flat_settings(content), {"run_dir": str(path.parent)}
    for key in PATH_KEYS if keys.get("run_dir") else ():
        if isinstance(old := keys.get(key), str) and _is_gone(old, keys["run_dir"]):
            moved = os.path.normpath(path.parent.absolute() / os.path.relpath(old, keys["run_dir"]))
            found |= {key: moved} if Path(moved).exists() else {}
    return found


def _is_gone(path: str, run_dir: str) -> bool:
    """Whether a file may have moved with the run, as one on another drive cannot have."""
    return not Path(path).exists() and Path(path).drive == Path(run_dir).drive
