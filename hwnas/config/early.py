"""Refuses a mistyped path or key before the seconds that importing Lightning takes.

`keys.json` lists what the parser accepts. Whatever it cannot judge is left to the parser.
"""

import json
from collections.abc import Iterator
from functools import cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple

from hwnas.config import Overrides, Pairs, as_pairs, part_of
from hwnas.config.files import read_config
from hwnas.config.objects import is_plain
from hwnas.config.parse_errors import no_such_argument, no_such_key
from hwnas.config.shipped import BUILD_CONFIG, find_config
from hwnas.data.readers import reader_for
from hwnas.runs.folder import Location
from hwnas.support.errors import HwnasError, require

TABLE = Path(__file__).with_name("keys.json")
DATA_FIRST = "This command takes the data as its first argument. --data can only name its reader."
_BOARD_KEYS = ("core", "mhz", "ram_kb", "flash_kb", "latency_model", "kernels", "frame")
_KEYS_OF_ANY_PART = ("help", "class_path", "init_args", "dict_kwargs")


@cache
def _table() -> Any:
    return json.loads(TABLE.read_text())


def check_keys(source: Location | None, overrides: Overrides) -> None:
    """Raises what the parser would for a missing config, or for an unknown key."""
    classes, pairs = dict(_table()["defaults"]), as_pairs(overrides)
    for key, value in pairs if source is None else [("config", source), *pairs]:
        if key != "config":
            _check_key(key, value, classes)
        elif fspath(value).lstrip().startswith("{"):
            return
        else:
            for entry in _entries(read_config(find_config(fspath(value)))):
                _check_key(*entry, classes)


def _entries(content: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A file's keys as overrides: each that names a class, and then the keys inside it."""
    for key, value in content.items():
        inner = value if isinstance(value, dict) else {}
        if not inner or "class_path" in inner:
            yield str(key), value
        arguments = inner.get("init_args", inner)
        if isinstance(arguments, dict):
            yield from ((f"{key}.{name}", one) for name, one in arguments.items())
    yield from dict.fromkeys(content.get("python_objects") or ()).items()


def _check_key(key: str, value: Any, classes: dict[str, Any]) -> None:
    """Refuses an unknown key. `classes` has each part's class so far, which the key may change."""
    table, (part, _, inner) = _table(), key.removesuffix("+").partition(".")
    if part in classes and inner in ("", "class_path"):
        classes[part] = _class_in(value)
    elif not is_plain(value):
        return
    elif part in classes:
        known = table["classes"][part].get(classes[part])
        name = inner.removeprefix("init_args.").partition(".")[0]
        if known is not None and name not in (*known, *_KEYS_OF_ANY_PART):
            raise HwnasError(no_such_argument(classes[part], part, name, known))
    elif not _may_be_known(key.removesuffix("+"), table["keys"]):
        raise HwnasError(no_such_key(key, table["keys"]))


def _may_be_known(key: str, known: list[str]) -> bool:
    """Whether it is a key, the abbreviation of one, or an entry of a value such as `limits`."""
    groups = {one.rpartition(".")[0] for one in known}
    return any(
        one.startswith(key) or (key.startswith(f"{one}.") and one not in groups) for one in known
    )


def _class_in(value: Any) -> str | None:
    """The name of the class that a part's value names, unless that is the user's own."""
    path = value.get("class_path") if isinstance(value, dict) else value
    if not isinstance(path, str):
        return None
    return path.rpartition(".")[2] if path.startswith("hwnas.") else path


def data_keys(data: object, pairs: Pairs, source: Location | None = None) -> Pairs:
    """The keys that read a command's first argument, with the reader that `pairs` name or else the
    one that its files call for. It also checks the keys of `pairs`."""
    reader, readers = dict(pairs).get("data"), _table()["classes"]["data"]
    of_files = [name for name, arguments in readers.items() if "path" in arguments]
    others = [pair for pair in pairs if pair[0] != "data"]
    if not isinstance(data, str | PathLike) or (
        data in readers and data not in of_files and not Path(data).exists()
    ):
        require(reader is None, DATA_FIRST)
        keys: Pairs = [("data", data)]
    else:
        path = Path(data).expanduser()
        require(fspath(data) and path.exists(), f"There is no file or folder '{fspath(data)}'.")
        require(reader is None or reader in of_files, DATA_FIRST)
        check_keys(source, in_order([("data", None)], others))
        keys = [("data", reader or reader_for(path)), ("data.path", str(path.absolute()))]
    check_keys(source, in_order(keys, others))
    return keys


def in_order(implied: Pairs, given: Pairs) -> Pairs:
    """Puts config files first, then what a command's arguments imply, then the other keys."""
    files = [pair for pair in given if pair[0] == "config"]
    return [*files, *implied, *(pair for pair in given if pair[0] != "config")]


def check_data_keys(data: object, overrides: Overrides) -> Pairs:
    """The keys by which `inspect` reads its data."""
    pairs = as_pairs(overrides)
    own = [(key, value) for key, value in pairs if key != "data"]
    others = [key for key, _ in own if part_of(key) not in ("data", "task") or key == "data.path"]
    require(
        not others, f"inspect takes task and keys such as data.group, and not {', '.join(others)}."
    )
    return data_keys(data, pairs) + own


def check_run_keys(saved: Path | None, overrides: Overrides) -> Pairs:
    """Checks the overrides of a run's `saved` config. Naming a board resets the run's own."""
    given = dict(pairs := as_pairs(overrides))
    if "target.name" in given and is_plain(given.get("target")):
        start = next(i for i, (key, _) in enumerate(pairs) if key.startswith("target"))
        pairs[start:start] = [("target", "Board"), *((f"target.{k}", None) for k in _BOARD_KEYS)]
    check_keys(saved, pairs)
    return pairs


class BuildKeys(NamedTuple):
    """The arguments of `build` as keys: those that read its data, and all the others."""

    data: Pairs
    others: Pairs
    out: Location | None


def check_build_keys(
    data: object, board: str | None, out: Location | None, overrides: Overrides
) -> BuildKeys:
    given = dict(pairs := as_pairs(overrides))
    require("data.path" not in given, DATA_FIRST)
    require(board is None or "target.name" not in given, "Give --board or target.name, not both.")
    require(out is None or "run_dir" not in given, "Give --out or run_dir, not both.")
    require(out is None or fspath(out), "--out is empty. Name a folder, or leave it out.")
    inheritable: Pairs = [] if board else [("target", None)]  # its class may be an earlier run's
    others = [(key, value) for key, value in pairs if key not in ("run_dir", "data")]
    return BuildKeys(
        data_keys(data, inheritable + pairs, BUILD_CONFIG),
        others if board is None else [*others, ("target.name", board)],
        given.get("run_dir", out),
    )
