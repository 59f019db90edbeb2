"""Reads other data for a trained model, with the ordinary reader of its files."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from os import PathLike, fspath
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import hwnas.data
from hwnas.config.objects import made_again
from hwnas.data.layouts.folders import kinds_in
from hwnas.data.layouts.other_tasks import OtherLabellingError
from hwnas.data.readers import reader_for
from hwnas.data.reading import Reader, Trained
from hwnas.data.splitting.holding_out import joined
from hwnas.data.splitting.splits import Source
from hwnas.runs.events import Header
from hwnas.runs.upgrades import legacy
from hwnas.support.errors import HwnasError, require
from hwnas.support.parts import defaults_of
from hwnas.support.process import loading_torch

_READERS = {
    "ImageFolder": ("pictures", "pictures.reader:PictureReader"),
    "SoundFolder": ("sounds", "sounds.reader:SoundReader"),
    "SensorFolder": ("sensors", "sensors.reader:SensorReader"),
    "Arrays": ("values", "arrays.reader:ArrayReader"),
    "EdgeImpulse": (None, "edge_impulse:ExportReader"),
}
"""For each DataModule of files, the kind of input that needs it, and its reader alone."""
_HANDED_ON = "window_ms", "frame_ms", "hop_ms", "bands", "channels", "grouping"


def source_for(trained: Trained, header: Header, data: object, group: str | None) -> Source:
    """All the examples of `data` as one split, whatever splits it has. `group` is `data.group`."""
    stored: Mapping[str, Any] = header.settings.get("data") or {}
    if not isinstance(data, str | PathLike) or _is_public(fspath(data)):
        require(group is None, "data.group is for files. Leave it out.")
        with loading_torch():
            from hwnas.data.foreign import as_reader
        module = getattr(hwnas.data, data)() if isinstance(data, str) else data
        return _read(as_reader(module), trained)  # type: ignore[arg-type]
    path = Path(data).expanduser()
    require(fspath(data) and path.exists(), f"There is no file or folder '{fspath(data)}'.")
    keys = dict(stored.get("init_args") or {})
    if "path" in keys and not stored["class_path"].startswith("hwnas."):  # a user's own reader
        keys |= {"path": str(path)} | ({"group": group} if group else {})
        return _read(_own_reader({**stored, "init_args": keys}), trained)
    found, kind = reader_for(path), trained.contract["kind"]
    own = [name for name, (needed, _) in _READERS.items() if needed == kind]
    name = found if found in ("Arrays", "EdgeImpulse") or not own else own[0]
    reader = resolve_name(f"hwnas.data.{_READERS[name][1]}")
    require(group is None or "group" in defaults_of(reader), "Arrays take no data.group.")
    keys = {key: keys[key] for key in _HANDED_ON if keys.get(key) is not None}
    keys |= {"reader": legacy(header).reading.get("reader")} | ({"group": group} if group else {})
    keys = {key: value for key, value in keys.items() if key in defaults_of(reader)}
    if group:
        keys.pop("grouping", None)
    try:
        return _read(reader(str(path), **keys), trained)
    except HwnasError as error:
        is_guess = found == "ImageFolder" and path.is_dir() and "pictures" not in kinds_in(path)
        if name == found or (is_guess and name != "Arrays"):
            raise
        raise HwnasError(
            f"{path} holds {'files' if is_guess else _READERS[found][0]}, and this model reads "
            f"{'arrays of values, from an .npz archive' if name == 'Arrays' else kind}."
        ) from error


def _is_public(name: str) -> bool:
    return name in hwnas.data.READERS and name not in _READERS and not Path(name).exists()


def _own_reader(spec: Mapping[str, Any]) -> Reader:
    try:
        with loading_torch():
            reader = made_again(spec)
    except (ImportError, AttributeError, KeyError, ValueError, TypeError) as error:
        raise HwnasError(
            f"The run's reader, {spec['class_path']}, cannot be made again ({error}). From Python, "
            "pass one in place of the path."
        ) from error
    require(isinstance(reader, Reader), "From Python, pass a DataModule in place of the path.")
    return reader  # type: ignore[no-any-return]


def _read(reader: Reader, trained: Trained) -> Source:
    reader = reader.for_model(trained)
    try:
        source = reader.labelling.applied(reader.read())
    except OtherLabellingError as error:
        raise HwnasError(
            f"The data is labelled with {error.labelling or 'something else'}, and this model was "
            f"trained on {trained.labelling}."
        ) from error
    every = reduce(joined, source.given.values())
    return replace(source, train=every, validation=None, test=None, labelling=trained.labelling)
