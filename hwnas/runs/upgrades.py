"""How the runs of earlier releases are read. Releases up to 0.2.0 wrote format 1. It is upgraded
as it is read, and its identities are worked out as they were then, so those texts may never change.
"""

import hashlib
import inspect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from hwnas.architecture import Architecture
from hwnas.runs.events import Header
from hwnas.runs.identity import CONTENTS, Describer, RunIdentity, own_classes
from hwnas.runs.settings import flat_settings
from hwnas.support.parts import amend

Defaults = Mapping[str, Mapping[str, Any]]

FORMER_DEFAULTS: Defaults = {
    "Split": {"standardize": False},
    "Normalized": {"keep_steps": False},
    "Table": {"units": False},
    "MCTS": {"unvisited": 0.0},
    "DataReader": {"grouping": "report"},
    "Decoded": {"grouping": "report"},
    "ImageFolder": {"reader": "0.2"},
    "Arrays": {"reader": "0.2"},
    "Board": {"kernels": "reserve"},
    "Vela": {"ram": "sram"},
    "FullTraining": {"ranges": "extremes"},
}
"""By class, the value of each argument whose null now means something that format 1 did not do.
The class keeps the argument as an attribute, and reads it only when it is used."""

READING_UP_TO_0_5: Defaults = {
    "DataReader": {"grouping": "objects"},
    "ImageFolder": {"reader": "0.5"},
    "SoundFolder": {"reader": "0.5"},
    "SensorFolder": {"reader": "0.5"},
    "EdgeImpulse": {"reader": "0.5"},
    "Arrays": {"reader": "0.5"},
    "Decoded": {"reader": "0.5"},
}
"""Likewise for runs that a release up to 0.5.0 began. These keep their examples and splits."""

EXPORTED_FILES = ("model.tflite", "model.h", "model.cc", "model.onnx", "model_vela.tflite")
"""Its cards do not list them."""


def journal_line(line: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1 and line["event"] == "proposal":
        parsed = Architecture.parse(line["description"])
        return line | {"architecture": parsed and parsed.as_data()}
    return line


def architecture(stored: str | Mapping[str, Any]) -> Architecture:
    """Earlier model files and probes hold only the short string."""
    if not isinstance(stored, str):
        return Architecture.from_data(stored)
    if parsed := Architecture.parse(stored):
        return parsed
    raise ValueError(f"'{stored}' is no architecture")


def winner_record(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 lists only the last training's finalists, which all had the winner's data. Up to
    format 4, the basis of the score was not put in words."""
    if stored["format"] == 1:
        stored["finalists"] = [{**one, "data": stored["data"]} for one in stored["finalists"]]
    if stored["format"] <= 4 and (leaked := stored.get("test_leaked")):
        twins = "a copy, a near-copy or their group in training or validation"
        stored["basis"] = (
            f"It leaves out {leaked:,} more, which have {twins}."
            if stored.get("test_clean")
            else f"All of them have {twins}, so the score says nothing about new data."
        )
    return stored


def restore_defaults(parts: Iterable[object], begun: Header) -> None:
    """Makes parts act as they did in the format and the release in which a run began."""
    tables = [FORMER_DEFAULTS] * (begun.format == 1) + [READING_UP_TO_0_5] * begun.is_before(0, 6)
    is_named = flat_settings(begun.settings).get("data.grouping") == "auto"
    defaults = (None, "auto") if is_named else (None,)
    for part, table in product(parts, tables):
        former = _former(part, table)
        if unset := {k: v for k, v in former.items() if getattr(part, k, v) in defaults}:
            amend(part, **unset)


def _former(part: object, table: Defaults = FORMER_DEFAULTS) -> dict[str, Any]:
    ours = (kind.__name__ for kind in type(part).__mro__ if kind.__module__.startswith("hwnas."))
    return {key: value for name in ours for key, value in table.get(name, {}).items()}


def comparable(
    stored: Mapping[str, Any],
    identity: RunIdentity,
    parts: Mapping[str, object],
    config: Mapping[str, Any] | None,
) -> tuple[dict[str, Any], RunIdentity]:
    """A header's settings, and today's run as format 1 would have described it: by its config, or
    else by its parts' attributes. Paths are left out, since other checks cover what is in files."""
    described = config or _by_attributes(parts)
    was, now = flat_settings(stored), flat_settings(described)
    for flat, nested in ((was, stored), (now, described)):
        if not (model := nested.get("model", {}).get("class_path", "hwnas.")).startswith("hwnas."):
            flat["model"] = model  # its module is all that tells two users' classes apart
    for key, part in parts.items():
        for name, value in _former(part).items():
            was[f"{key}.{name}"], now[f"{key}.{name}"] = value, getattr(part, name, value)
    files = {key for key, value in identity.fields.items() if str(value).startswith(CONTENTS)}
    for key in [k for k in was if k.partition(".")[0] == "data" or (k in files and was[k])]:
        was.pop(key), now.pop(key, None)
    own_limits = {key for key in now if key.startswith("limits.")}
    chosen = {key for key in identity.chosen if not key.startswith("limits.")} | own_limits
    return was, replace(identity, fields=now, chosen=chosen)


def _by_attributes(part: Any) -> Any:
    if hasattr(part, "tolist"):
        return part.tolist()
    if isinstance(part, str | int | float | None):
        return part
    if isinstance(part, Mapping):
        return {str(key): _by_attributes(value) for key, value in part.items()}
    if isinstance(part, Sequence):
        return [_by_attributes(value) for value in part]
    if inspect.isroutine(part) or inspect.isclass(part):
        return part.__qualname__
    if isinstance(part, Path):
        return str(part)
    names = inspect.signature(type(part).__init__).parameters
    arguments = {name: _by_attributes(getattr(part, name)) for name in names if hasattr(part, name)}
    return {"class_path": type(part).__qualname__, "init_args": arguments}


@dataclass(frozen=True)
class FormerNames:
    """What format 1 called a training in a run's folder."""

    augmentation: str
    recipe: Mapping[str, Any]

    @classmethod
    def of(cls, config: Mapping[str, Any], parts: Mapping[str, Any]) -> "FormerNames | None":
        """`parts` are a recipe's. None where it uses something that format 1 did not have."""
        chosen = Describer(brief=True)(parts["augmentation"])["init_args"]
        if {*parts} != {"model", "trainer", "augmentation"} or {*chosen} - {"shift", "flip"}:
            return None
        sources, model = [], dict(config["model"])
        code = [parts["model"], *parts["trainer"].get("callbacks", ())]
        for kind in (kind for part in code for kind in own_classes(type(part))):
            with suppress(TypeError, OSError):
                sources.append(inspect.getsource(kind))
        if model["class_path"].startswith("hwnas."):
            model["class_path"] = "hwnas.proxy.Classifier"
        augmentation = "Augmentation(shift={0.shift}, flip={0.flip})".format(parts["augmentation"])
        return cls(augmentation, {"model": model, "trainer": config["trainer"], "code": sources})

    def folder(
        self, network: Architecture, data: str, classes: tuple[str, ...], plan: Mapping[str, Any]
    ) -> str:
        keys = "epochs", "lr", "weight_decay", "label_smoothing", "batch_size", "tolerance", "seed"
        settings = {"top": 1} | {key: plan[key] for key in keys}
        text = f"{network} {data} {classes} {settings} {self.augmentation} {self.recipe['code']}"
        return hashlib.sha256(text.encode()).hexdigest()[:12]
