"""The settings of each command but `build`. A key that the command cannot heed is refused here."""

import os
import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hwnas.config import Overrides, Pairs, part_of
from hwnas.config.effects import (
    pinned,
    refuse,
    refuse_idle_training_keys,
    refuse_outside,
    settle_training_keys,
)
from hwnas.config.files import stored_config
from hwnas.config.lightning_cli import OBJECTS
from hwnas.config.resolved import Config
from hwnas.config.settings import Changes, Settings
from hwnas.runs.events import Header
from hwnas.runs.folder import Location, stored_header
from hwnas.runs.upgrades import legacy
from hwnas.spaces import Space
from hwnas.support.errors import require
from hwnas.training.full import Pinned

_SEARCH_PARTS = ("space", "objective", "limits", "proposer", "executor", "seed_everything")
_STORED_SEARCH_PARTS = (
    "filter", "gate", "stopper", "wandb", "max_proposals", "max_evaluations", "max_time",
    "max_failures", "run_dir",
)  # fmt: skip
_PROXY_PARTS = (
    "data", "task", "target", "model", "loss", "trainer", "augmentation", "teacher", "proxy",
    "pretrained", "cache_dir", "cache_max_mb",
)  # fmt: skip


def for_fit(source: Location | None, overrides: Overrides) -> tuple[Settings, Path]:
    """The settings of `fit`, and its run's folder."""
    config = Config(source, overrides)
    config.begun = stored_header(folder := _run_folder(config.values.run_dir))
    if legacy(config.begun).may_differ:
        config = Config(source, overrides, config.begun, folder)
    settings, stored = Settings.of(config), stored_config(folder)
    check_search_parts(config)
    if _trains_networks(settings.space):
        settle_training_keys(config, stored)
    else:
        used = _SEARCH_PARTS + _STORED_SEARCH_PARTS
        refuse_outside(config, used, stored, "this search trains no network")
    return settings, folder


def check_search_parts(config: Config) -> None:
    """Makes the parts that decide, so that a bad one is refused before any data is read."""
    proposer, filter, gate, *_ = map(
        config.build, ("proposer", "filter", "gate", "stopper", "train", "sure", "executor")
    )
    gate.start(filter, 0, proposer.default_warmup)


def for_margin(source: Location | None, overrides: Overrides) -> Settings:
    """The settings of `margin`, whose proposer prunes nothing."""
    config = Config(source, overrides)
    keys = config.values.get("proposer.init_args") or {}
    require("margin" in keys, "A margin belongs to the Frontier proposer: add --proposer=Frontier.")
    why = "a margin's tasks keep no run, prune nothing and end by proposer.budget"
    refuse({"proposer.margin", "proposer.top_k"} & config.changes({}) & config.typed, why)
    if _trains_networks(config.build("space")):
        refuse_outside(config, _SEARCH_PARTS + _PROXY_PARTS, {}, why)
    else:
        refuse_outside(config, _SEARCH_PARTS, {}, f"{why}, and this space trains no network")
    refuse_idle_training_keys(config, {})
    keys["margin"] = keys["top_k"] = None
    return Settings.of(config)


def for_run(saved: Path | None, begun: Header, pairs: Pairs, used: Sequence[str]) -> Settings:
    """A run's `saved` config with overrides, which may change only the `used` parts."""
    config, stored = Config(saved, pairs, begun), stored_config(saved.parent) if saved else {}
    if task := stored.get(OBJECTS, {}).get("task"):  # so that the same one may be passed again
        stored["task"] = task
    refuse_outside(config, used, stored, f"this command reads only {', '.join(used)}")
    changed, fixed = config.changes(stored), Pinned()
    if "train" in used:
        refuse_idle_training_keys(config, stored, searches=False)
        fixed = pinned(config, config.typed | changed | config.differences(begun.settings))
    changes = Changes(
        sure=named_sure_values(config),
        target="target" in map(part_of, config.named),
        data="data" in map(part_of, config.named),
        executor="executor" in map(part_of, config.typed | changed),
        pinned=fixed,
        keys=(changed | {"train.top", "train.images", "train.min_steps", "teacher"}) & config.typed,
    )
    return Settings.of(config, changes=changes)


def named_sure_values(config: Config) -> dict[str, Any]:
    values = asdict(config.build("sure"))
    return {name: one for name, one in values.items() if {"sure", f"sure.{name}"} & config.named}


def _trains_networks(space: Space) -> bool:
    return space.builds_networks and space.known_scores() is None


def _run_folder(run_dir: str | None) -> Path:
    if "WANDB_SWEEP_ID" in os.environ and (member := os.environ.get("WANDB_RUN_ID")):
        parent = Path(run_dir or f"runs/{os.environ['WANDB_SWEEP_ID']}").expanduser()
        return parent if parent.name == member else parent / member
    new = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    return Path(run_dir or new).expanduser()
