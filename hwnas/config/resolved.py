"""A config with its overrides, and which of its keys were named. `Settings` are made from it."""

import copy
import json
import re
from collections.abc import Mapping
from functools import cached_property
from os import fspath
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from hwnas.config import OF_THE_CALL, Overrides, as_pairs, part_of
from hwnas.config.files import PATH_KEYS, moved_paths, read_config, stored_config
from hwnas.config.lightning_cli import GROUPS, OBJECTS, PARTS, Parsed
from hwnas.config.objects import is_parsable, is_plain, made_again, written
from hwnas.config.shipped import FOLDER, find_config
from hwnas.events import notify
from hwnas.runs.events import Header
from hwnas.runs.folder import CONFIG, Location
from hwnas.runs.settings import flat_settings
from hwnas.runs.upgrades import legacy
from hwnas.support.errors import HwnasError, require
from hwnas.support.parts import given_arguments, record_arguments
from hwnas.training.recipe import Recipe
from hwnas.training.trainers import TrainerTemplate


class Config:
    """Parsed keys. No part is made until `build` asks, so a table's search loads no data. A run
    that an earlier release has `begun` in `folder` takes its own config in place of a shipped one.
    `defaults` change the first config, and count as its keys.

    Attributes:
        named: The keys that the overrides gave.
        typed: Those of them that came from no file, and the arguments that an object was made with.
        files: The keys of each file among the overrides.
        of_source: The keys of the first config.
    """

    def __init__(
        self,
        source: Location | None,
        overrides: Overrides = None,
        begun: Header | None = None,
        folder: Path | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self.begun = begun
        self.named: set[str] = set()
        self.typed: set[str] = set()
        self.files: list[set[str]] = []
        self._objects: dict[str, Any] = {}
        self._built: dict[str, Any] = {}
        self._settings: list[tuple[str, str]] = []
        self._first_override: str | None = None
        if source is not None:
            self._add_config(fspath(source), folder if legacy(begun).may_differ else None)
        if defaults and not legacy(begun).may_differ:
            self._settings.append(("config", yaml.safe_dump(dict(defaults), sort_keys=False)))
        self.of_source, self.named, self.typed, self.files = self.named, set(), set(), []
        for key, value in as_pairs(overrides):
            if key == "config":
                self._add_config(fspath(value))
            else:
                self._add_override(key, value)
        for key in self._objects:
            self._refuse_keys_inside(key)
        self._parsed = Parsed(self._settings)
        self.values = self._parsed.config
        stored = self.values.pop(OBJECTS, None) or {}
        replaced = {key for key in stored if {key, part_of(key)} & self.named}
        self._absent = {key: spec for key, spec in stored.items() if key not in replaced}
        for key in self._absent:
            self._refuse_keys_inside(key)
        for key in self._objects:
            self._check_place(key)

    def build(self, key: str) -> Any:
        if key not in self._built:
            self._built[key] = self.build_anew(key)
        return self._built[key]

    def settle(self, key: str, value: object) -> None:
        """Gives a plain key a value that was worked out, and that nobody `named`."""
        self.values[key] = value
        vars(self).pop("_dumped", None)
        self._built.pop(part_of(key), None)

    def settle_part(self, key: str, part: object) -> None:
        """Replaces a part by one that was worked out, such as from the data."""
        self._objects[key] = self._built[key] = part
        self._absent.pop(key, None)
        vars(self).pop("recipe", None)

    @cached_property
    def recipe(self) -> Recipe:
        arguments, dumped = self.build("trainer"), self.dump()
        for key, built in arguments.items():
            if f"trainer.{key}" not in self._objects:
                _record_specs(built, dumped["trainer"].get(key))
        model, augmentation, loss = map(self.build, ("model", "augmentation", "loss"))
        return Recipe(model, TrainerTemplate(arguments), augmentation, loss, self.build("task"))

    def dump(self, **values: object) -> dict[str, Any]:
        """Every key as plain data, but for these `values`, with paths that work from any folder."""
        dumped: dict[str, Any] = copy.deepcopy(self._dumped) | values
        for key, spec in self._specs().items():
            holder, name = _slot(dumped, key)
            holder[name] = spec["init_args"] if key in GROUPS else spec
        for key in PATH_KEYS:
            holder, name = _slot(dumped, key)
            if isinstance(holder.get(name), str):
                path = Path(holder[name]).expanduser().absolute()
                if key != "teacher" or path.is_dir():  # or else it is a name on the hub
                    holder[name] = str(path)
        return dumped

    def as_yaml(self, dumped: Mapping[str, Any]) -> str:
        """A file that runs again as it is. Objects that no config can name stand apart in it."""
        content = yaml.safe_load(yaml.safe_dump(dumped, sort_keys=False))
        for key, spec in self._specs().items():
            if not is_parsable(spec):
                holder, name = _slot(content, key)
                found = holder.pop(name)
                content.setdefault(OBJECTS, {})[key] = spec if key in GROUPS else found
        return yaml.safe_dump(content, sort_keys=False)

    def differences(self, earlier: Mapping[str, Any]) -> set[str]:
        """The keys of an earlier dump that now have other values."""
        was, now = flat_settings(earlier), flat_settings(self.dump())
        return {key for key in was.keys() & now.keys() if was[key] != now[key]}

    def changes(self, earlier: Mapping[str, Any]) -> set[str]:
        """The named keys whose values are not those of an earlier dump. One that it lacks was
        null."""
        was, now = flat_settings(earlier), flat_settings(self.dump()) if self.named else {}
        if run_dir := now.get("run_dir"):
            now["run_dir"] = str(Path(run_dir).expanduser().absolute())
        other = {key for key in was | now if was.get(key) != now.get(key)}
        return self.named & (other | {*map(part_of, other)})

    @cached_property
    def _dumped(self) -> dict[str, Any]:
        return self._parsed.dump()

    def build_anew(self, key: str) -> Any:
        """Makes a new part, or returns the object that the user passed for it."""
        for place in [place for place in self._absent if part_of(place) == key]:
            self._objects[place] = self._make_again(place)
        if key in self._objects:
            return self._objects[key]
        inner = {
            place.partition(".")[2]: value
            for place, value in self._objects.items()
            if part_of(place) == key
        }
        return self._parsed.instantiate(key, inner)

    def _add_config(self, name: str, run: Path | None = None) -> None:
        if name.lstrip().startswith("{"):  # a sweep's ${args_json} is itself an override
            self._settings.append(("config", name))
            self.typed |= self._name(_mapping_in(name))
            return
        require(
            self._first_override is None,
            f"--{self._first_override} comes before --config, so the file would silently undo it. "
            "Put --config first, and the overrides after it.",
        )
        content, text = read_config(path := find_config(name)), None
        if run and self.begun and path.resolve().parent == FOLDER.resolve():
            notify(f"hwnas {self.begun.hwnas} began this run, so it goes on from its own config.")
            own = stored_config(run) or self.begun.settings
            content = {key: value for key, value in content.items() if key in OF_THE_CALL}
            content |= {key: value for key, value in own.items() if key not in OF_THE_CALL}
            content.pop("teacher_revision", None)
            path, text = run / CONFIG, yaml.safe_dump(content, sort_keys=False)
        elif path.name == CONFIG:  # it may have been upgraded
            text = yaml.safe_dump(content, sort_keys=False)
        self._settings += [("config", text or str(path)), *moved_paths(path, content).items()]
        self.files.append(self._name(content))

    def _add_override(self, key: str, value: Any) -> None:
        self._first_override = self._first_override or key
        value = value.tolist() if isinstance(value, np.ndarray) else value
        plain_key = re.sub(r"\.init_args\b|\+$", "", key)
        self.typed |= self._name({plain_key: None})
        if is_plain(value):
            value = written(value)
            self._settings.append((key, value if isinstance(value, str) else json.dumps(value)))
            self.typed |= self._name({plain_key: _mapping_in(value)})
            return
        require(not key.endswith("+"), f"{key} cannot add an object. Give the whole list.")
        self._objects[plain_key] = value
        self.typed |= {f"{plain_key}.{name}" for name in given_arguments(value) or ()}
        if key in PARTS:  # the file's own choice may lack a key that it needs, such as a path
            self._settings.append((key, PARTS[key][1] or "null"))

    def _name(self, content: Mapping[str, Any]) -> set[str]:
        keys = {key for key in flat_settings(content) if not key.startswith(OBJECTS)}
        self.named |= keys
        return keys

    def _check_place(self, key: str) -> None:
        part, _, name = key.partition(".")
        if name:
            holder = self.values.get(part if part == "trainer" else f"{part}.init_args") or {}
            require(name in holder, f"There is no key '{key}' that takes an object.")
            return
        base = PARTS[key][0] if key in PARTS else GROUPS.get(key)
        if base is None:
            advice = " Give its arguments as keys, such as trainer.max_epochs." * (key == "trainer")
            raise HwnasError(f"There is no key '{key}' that takes an object.{advice}")
        is_right = isinstance(given := self._objects[key], base)
        found = f"the class {given.__name__}" if isinstance(given, type) else type(given).__name__
        require(is_right, f"{key} must be an instance of {base.__name__}, not {found}.")

    def _refuse_keys_inside(self, key: str) -> None:
        inner = sorted(named for named in self.named if named.startswith(f"{key}."))
        require(
            not inner,
            f"{key} is a Python object, so {', '.join(inner)} cannot apply. Pass an object that "
            "was made with that value.",
        )

    def _specs(self) -> dict[str, Any]:
        return {key: written(value) for key, value in self._objects.items()} | self._absent

    def _make_again(self, key: str) -> Any:
        try:
            return made_again(self._absent[key])
        except (ImportError, AttributeError, KeyError, ValueError, TypeError) as error:
            raise HwnasError(
                f"This run was given {key} as a Python object that cannot be made again from its "
                f'config. From Python, pass it again in the overrides: {{"{key}": ...}}.'
            ) from error


def _mapping_in(value: Any) -> Mapping[str, Any]:
    try:
        value = yaml.safe_load(value) if isinstance(value, str) and "{" in value else value
    except yaml.YAMLError:  # the parser will say so
        return {}
    return value if isinstance(value, dict) else {}


def _slot(dumped: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """The mapping that holds a key, and its name there."""
    part, _, name = key.partition(".")
    holder = dumped.get(part) or {}
    return (holder.get("init_args", holder), name) if name else (dumped, part)


def _record_specs(built: Any, spec: Any) -> None:
    """Records the arguments of a callback from a config, which then identify it."""
    if isinstance(built, list) and isinstance(spec, list):
        for pair in zip(built, spec, strict=True):
            _record_specs(*pair)
    elif isinstance(spec, dict) and "class_path" in spec:
        record_arguments(built, spec.get("init_args", {}) | spec.get("dict_kwargs", {}))
