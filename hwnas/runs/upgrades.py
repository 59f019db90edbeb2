"""How the runs of earlier releases are read. No other module asks which release began a run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hwnas.architecture import Architecture
from hwnas.runs.events import Header
from hwnas.runs.identity import CONTENTS, RunIdentity
from hwnas.runs.settings import flat_settings
from hwnas.support.parts import amend
from hwnas.version import __version__

EXPORTED_FILES = ("model.tflite", "model.h", "model.cc", "model.onnx", "model_vela.tflite")
"""The files that 0.2.0 exported."""

_RENAMED_PACKAGES = {"proxy": "training", "objective": "objectives", "search": ""}
_RETIRED_VALUES = {("reader", "0.2"): "0.5", ("kernels", "reserve"): None}
_DETAILS = "confusions", "conditions", "answers", "blanks_unsure", "mistakes", "suspects"
_DISTORTED_EXAMPLES = 1000  # the most that those releases scored under a device's faults


@dataclass(frozen=True)
class Legacy:
    """How a run that an earlier release began differs from a new one.

    Attributes:
        reading: The reader's arguments that keep the run's examples and splits.
        tries_signals: Whether a trial chooses the augmentation of sounds and sensors.
        may_differ: Whether shipped configs, boards and prices may have changed since it began.
    """

    reading: Mapping[str, str] = field(default_factory=dict)
    tries_signals: bool = True
    may_differ: bool = False


def legacy(begun: Header | None) -> Legacy:
    if begun is None or begun.hwnas == __version__:
        return Legacy()
    if [*map(int, begun.hwnas.split(".")[:2])] >= [0, 6]:
        return Legacy(may_differ=True)
    reading = {"grouping": "report" if begun.format == 1 else "objects", "reader": "0.5"}
    return Legacy(reading, tries_signals=False, may_differ=True)


def restore_defaults(readers: Iterable[object], begun: Header) -> None:
    """Gives data readers the arguments that keep the examples and splits of a run."""
    was_auto = flat_settings(begun.settings).get("data.grouping") == "auto"
    unset = (None, "auto") if was_auto else (None,)
    for reader in readers:
        former = dict(legacy(begun).reading)
        if type(reader).__name__ == "Decoded" and begun.format > 1:
            former.pop("grouping", None)  # a user's DataModule has no folders that name objects
        if missing := {k: v for k, v in former.items() if getattr(reader, k, v) in unset}:
            amend(reader, **missing)


def config(stored: Any) -> Any:
    """A stored config or identity, with public class paths and without retired values."""
    if isinstance(stored, list):
        return [config(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    upgraded = {key: config(value) for key, value in stored.items()}
    for key, value in stored.items():
        if isinstance(value, str):
            upgraded[key] = _RETIRED_VALUES.get((str(key).rpartition(".")[2], value), value)
    root, *modules = stored.get("class_path", "").split(".")
    if root == "hwnas" and len(modules) > 1:
        package = _RENAMED_PACKAGES.get(modules[0], modules[0])
        upgraded["class_path"] = ".".join(filter(None, [root, package, modules[-1]]))
    if modules[-1:] == ["Table"] and "init_args" in stored:
        upgraded["init_args"].setdefault("units", False)  # 0.2.0 read no units from the titles
    return upgraded


def journal_line(line: dict[str, Any], version: int) -> dict[str, Any]:
    match line["event"]:
        case "start" | "upgrade":
            return line | {key: config(line.get(key) or {}) for key in ("settings", "identity")}
        case "proposal" if version == 1:
            parsed = Architecture.parse(line["description"])
            return line | {"architecture": parsed and parsed.as_data()}
        case "stint":
            return line | {"event": "segment"}
    return line


def identities(
    stored: Header, new: Header, now: RunIdentity
) -> tuple[Mapping[str, Any], RunIdentity]:
    """What a resume compares: the identity that a run had, and that of the call."""
    if not legacy(stored).may_differ:
        return stored.identity, now
    was, fields = stored.identity, now.fields
    if stored.format == 1:  # it had only its settings, with paths, and other defaults for a null
        was = flat_settings(stored.settings)
        was["seed"] = stored.seed
        known = (key for key in was.keys() & fields.keys() if fields[key] is not None)
        was = {key: was[key] for key in known if not str(fields[key]).startswith(CONTENTS)}
        fields = {key: fields[key] for key in was}
    was, fields = _with_own_limits(was, stored), _with_own_limits(fields, new)
    limits = {key for key in fields if key.startswith("limits.")}
    return was, replace(now, fields=fields, chosen=now.chosen | limits)


def _with_own_limits(identity: Mapping[str, Any], header: Header) -> dict[str, Any]:
    """Leaves out the board's limits, which a later release may have corrected."""
    others = {key: value for key, value in identity.items() if not key.startswith("limits.")}
    return others | flat_settings(header.settings.get("limits") or {}, "limits.")


def architecture(stored: str | Mapping[str, Any]) -> Architecture:
    """Earlier model files and probes hold only the short string."""
    if not isinstance(stored, str):
        return Architecture.from_data(stored)
    if parsed := Architecture.parse(stored):
        return parsed
    raise ValueError(f"'{stored}' is no architecture")


def probes(stored: dict[str, Any]) -> dict[str, Any]:
    """Earlier probes were for TFLite Micro, named no board, and had only the short strings."""
    return {"runtime": "tflm", "board": None, "architectures": stored["probes"]} | stored


def card(stored: dict[str, Any]) -> dict[str, Any]:
    """A card of 0.2.0 lists no files. Those get no checksum, so they count as unedited."""
    return stored | {"files": stored.get("files") or dict.fromkeys(EXPORTED_FILES)}


def assessment(stored: dict[str, Any], test_groups: int | None, inherits: bool) -> dict[str, Any]:
    """Before format 3, all models were classifiers, only signals named their kind, `error` was
    always the wanted one, and a guarantee overlooked the choices behind inherited weights."""
    if stored["format"] >= 3:
        return stored
    stored["input"].setdefault(
        "kind", "values" if stored["input"]["colour"] == "none" else "pictures"
    )
    threshold = stored["threshold"]
    threshold["wanted_error"] = threshold["error"]
    if threshold["basis"] == "too_few":
        threshold["error"] = 1.0
    elif inherits:
        threshold["basis"] = "validation"
    sure = {"error": threshold["wanted_error"], "confidence": threshold["confidence"]}
    sure["false_alarms"] = (threshold.get("events") or {}).get("per_hour")
    details = {key: stored.pop(key) for key in _DETAILS}
    details["draws"] = min(test_groups or 1, _DISTORTED_EXAMPLES)
    return stored | {"sure": sure, "details": details, "is_outdated": True}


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
