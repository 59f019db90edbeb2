"""The append-only record of a run, from which everything else derives."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from hwnas import __version__
from hwnas.support.errors import HwnasError, require
from hwnas.trials.trial import Trial

FORMAT_VERSION = 1
RESULT_FIELDS = ("status", "accuracy", "reward", "failure", "seconds", "trained", "cached")
PROPOSAL_FIELDS = tuple(f.name for f in fields(Trial) if f.name not in RESULT_FIELDS[1:])


@dataclass(frozen=True)
class Header:
    """What holds for the whole run."""

    knobs: list[str]
    costs: list[str]
    limits: Mapping[str, float]
    delta: float | None  # None with no filter
    tau: float | None  # None where the warm-up sets it
    warmup: int
    audit_rate: float
    seed: int
    features: int  # the length of a candidate's encoding
    settings: Mapping[str, Any] = field(default_factory=dict)
    data: str = ""  # a fingerprint of the images or the table
    delta_is_coverage: bool = True  # Recall's delta limits something else
    hwnas: str = __version__  # the one that began the run

    @property
    def coverage_target(self) -> float | None:
        return round(1 - self.delta, 9) if self.delta and self.delta_is_coverage else None


@dataclass
class History:
    """`fed[n]` lists the results that the filter and proposer got just before proposal n, and
    `features[n]` the index and value of each entry of its encoding that is not zero."""

    header: Header
    trials: list[Trial] = field(default_factory=list)
    fed: list[list[int]] = field(default_factory=list)
    features: list[list[tuple[int, float]]] = field(default_factory=list)

    def append(self, trial: Trial, fed: list[int], features: list[tuple[int, float]]) -> None:
        self.trials.append(trial)
        self.fed.append(fed)
        self.features.append(features)


def read_history(path: Path) -> History | None:
    """None if nothing was recorded. A torn last line is left out, so a live run can be read."""
    history, unfed = None, set[int]()
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], start=1):
        try:
            event = json.loads(line)
            if history is None:
                history = History(_header(event, path))
            else:
                _apply(event, history, unfed)
        except HwnasError:
            raise
        except (ValueError, TypeError, KeyError, IndexError, AttributeError) as error:
            raise HwnasError(
                f"{path} is damaged at line {number} ({type(error).__name__}: {error}). Nothing "
                f"was changed. Restore the file, or delete line {number} and all after it to "
                "resume from there."
            ) from error
    return history


def _header(event: dict[str, Any], path: Path) -> Header:
    require(
        event["format"] <= FORMAT_VERSION,
        f"{path} has format {event['format']}, from a later hwnas than this one. Upgrade hwnas.",
    )
    return Header(**{f.name: event[f.name] for f in fields(Header) if f.name in event})


def _apply(event: dict[str, Any], history: History, unfed: set[int]) -> None:
    trials = history.trials
    if event["event"] == "proposal":
        if event["number"] != len(trials) or not unfed.issuperset(event["fed"]):
            raise ValueError("an earlier event is missing or repeated")
        unfed.difference_update(event["fed"])
        trial = Trial(**{name: event[name] for name in PROPOSAL_FIELDS})
        history.append(trial, event["fed"], event["features"])
    elif event["event"] == "result" and trials[event["number"]].status == "pending":
        unfed.add(event["number"])
        for name in RESULT_FIELDS:
            setattr(trials[event["number"]], name, event[name])
    else:
        raise ValueError("the event is unknown or repeated")


class JournalWriter:
    def __init__(self, path: Path) -> None:
        self._file = path.open("a+b", buffering=0)
        self._file.truncate(path.read_bytes().rfind(b"\n") + 1)  # drops a torn last line

    def header(self, header: Header) -> None:
        event = {"event": "start", "format": FORMAT_VERSION, **vars(header)}
        self._append(event, durable=True)

    def proposal(self, trial: Trial, fed: list[int], features: list[tuple[int, float]]) -> None:
        values = {name: getattr(trial, name) for name in PROPOSAL_FIELDS}
        self._append(
            {"event": "proposal", **values, "fed": fed, "features": features}, durable=False
        )

    def result(self, trial: Trial) -> None:
        values = {name: getattr(trial, name) for name in RESULT_FIELDS}
        self._append({"event": "result", "number": trial.number, **values}, durable=trial.trained)

    def close(self) -> None:
        self._file.close()

    def _append(self, event: Mapping[str, Any], durable: bool) -> None:
        """Every event survives the process. One that cost a training also survives the machine."""
        line = json.dumps(event, separators=(",", ":")).encode() + b"\n"
        while line:
            line = line[self._file.write(line) :]
        if durable:
            os.fsync(self._file.fileno())
