"""The append-only record of a run, and the history that follows from its events."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hwnas.architecture import Architecture
from hwnas.runs import upgrades
from hwnas.runs.events import FORMAT, Event, Header, Proposal, Result, Upgrade, as_line, from_line
from hwnas.support.errors import HwnasError, require
from hwnas.trials.trial import Trial


@dataclass
class History:
    """A live search and a reader of its journal both build it by `apply` alone."""

    header: Header
    trials: list[Trial] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)
    _unfed: set[int] = field(default_factory=set)

    def apply(self, event: Event) -> None:
        match event:
            case Proposal() if event.number == len(self.trials) and self._unfed >= {*event.fed}:
                self._unfed.difference_update(event.fed)
                self.proposals.append(event)
                self.trials.append(_trial(event))
            case Result() if self.trials[event.number].status == "pending":
                self._unfed.add(event.number)
                vars(self.trials[event.number]).update(vars(event))
            case Upgrade():
                self.header = replace(self.header, identity=event.identity)
            case _:
                raise ValueError("an event is missing or repeated")


def _trial(event: Proposal) -> Trial:
    return Trial(
        event.number, event.knobs, event.costs, event.status, event.description, event.depth,
        event.complete, event.bound, event.prediction, event.scale, event.tau, event.probability,
        event.audited,
        architecture=Architecture.from_data(event.architecture) if event.architecture else None,
    )  # fmt: skip


def read_history(path: Path, header_only: bool = False) -> History | None:
    """None if nothing was recorded. A torn last line is left out, so a live run can be read."""
    history, version = None, FORMAT
    if not path.is_file():
        return None
    with path.open("rb") as file:
        for number, text in enumerate(file, start=1):
            if not text.endswith(b"\n") or (history and header_only):
                break
            with _naming_damage(path, number):
                version = (line := json.loads(text)).get("format", version)
                if version > FORMAT:
                    raise HwnasError(
                        f"{path} has format {version}, from a later hwnas than this one. Upgrade "
                        "hwnas."
                    )
                event = from_line(upgrades.journal_line(line, version))
                if history:
                    history.apply(event)
                else:
                    require(isinstance(event, Header), f"{path} does not begin with a start event.")
                    history = History(event)  # type: ignore[arg-type]
    return history


@contextmanager
def _naming_damage(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except HwnasError:
        raise
    except (ValueError, TypeError, KeyError, IndexError, AttributeError) as error:
        raise HwnasError(
            f"{path} is damaged at line {number} ({type(error).__name__}: {error}). Nothing was "
            f"changed. Restore the file, or delete line {number} and all after it to resume from "
            "there."
        ) from error


class JournalWriter:
    def __init__(self, path: Path) -> None:
        self._file = path.open("a+b", buffering=0)
        self._file.truncate(path.read_bytes().rfind(b"\n") + 1)  # drops a torn last line

    def append(self, event: Event, durable: bool) -> None:
        """Every event survives the process. A durable one also survives the machine."""
        line = json.dumps(as_line(event), separators=(",", ":"), default=_number).encode() + b"\n"
        while line:
            line = line[self._file.write(line) :]
        if durable:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def _number(value: Any) -> Any:
    """A user's part may well give NumPy's."""
    return value.item()
