"""`calibrate`: writes probe models, and later fits a latency model to their timings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hwnas.architecture.graph import Graph, lower
from hwnas.backends.base import Runtime
from hwnas.backends.c.library import library
from hwnas.backends.firmware import DEFAULT_NAME
from hwnas.backends.integer_model import untrained, with_trained_ranges
from hwnas.backends.program import program_of
from hwnas.backends.tflm.c_source import byte_array
from hwnas.backends.tflm.file import OPERATORS, serialize
from hwnas.runs import upgrades
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import quoted, read_versioned, write_atomically, write_versioned
from hwnas.support.sheets import read_sheet
from hwnas.targets.board import DEFAULT_BOARD, Board
from hwnas.targets.latency import LatencyModel, held_out_error, work_matrix
from hwnas.targets.probes import choose_probes
from hwnas.trials.limits import Limits

FORMAT_VERSION = 1
MANIFEST, TIMINGS, MODEL = "probes.json", "timings.csv", "latency.json"
MIN_PROBES, MAX_PROBES = 12, 100
MAX_PROBE_MS = 5000
POOR_FIT = 0.25


@dataclass(frozen=True)
class Probes:
    """The probe models that `calibrate` wrote."""

    folder: Path
    count: int
    arena_kb: float
    operators: Sequence[str]  # for TFLite Micro's resolver; the C library needs none

    def __repr__(self) -> str:
        form, call, advice = "each as a C library", "model_run()", ""
        if self.operators:
            form, call = "as .tflite and as C arrays", "Invoke()"
            advice = f"\nRegister these operators: {', '.join(self.operators)}."
        return (
            f"Wrote {self.count} probe models to {self.folder}, {form}. An arena of "
            f"{self.arena_kb + 0.5:.0f} KiB holds any of them.{advice}\n\nNext:\n"
            f"  Time one {call} of each on the device, "
            f"and enter the milliseconds in {self.folder / TIMINGS}\n"
            f"  Then run: hwnas calibrate {quoted(self.folder)}"
        )


@dataclass(frozen=True)
class LatencyFit:
    """A fitted latency model's file, and its relative errors on held-out probes."""

    path: Path
    timed: int
    probes: int
    error: float
    error_from_macs: float
    worst_probe: str

    def __repr__(self) -> str:
        doubt = (
            f"That is poor. Check that every timing is in ms, starting with {self.worst_probe}.\n"
        )
        return (
            f"Fitted to {self.timed} of {self.probes} probes. Held-out error: {self.error:.1%} on "
            f"average (MACs alone: {self.error_from_macs:.1%}).\n{doubt * (self.error > POOR_FIT)}"
            f"Use it with: --target.latency_model={quoted(self.path)}"
        )


def calibrate(
    folder: Path = Path("probes"),
    *,
    board: str | None = None,
    runtime: Runtime | None = None,
    ram_kb: float | None = None,
    flash_kb: float | None = None,
    probes: int | None = None,
    timings: Path | None = None,
) -> Probes | LatencyFit:
    """Writes probe models to a new folder, or fits a latency model to a folder's timings.

    Args:
        folder: For the probes. Default: probes.
        board: The probes fit it. Default: stm32f401re.
        runtime: What you will time. Default: tflm.
        ram_kb: For another board: the arena that it allows.
        flash_kb: And the size of model that it allows.
        probes: How many. Default: 30.
        timings: Your timings. Default: timings.csv in the folder.
    """
    own = {name: kb for name, kb in (("ram_kb", ram_kb), ("flash_kb", flash_kb)) if kb is not None}
    if timings or (folder / MANIFEST).exists():
        require(
            probes is None and not own,
            f"The probes in {folder} are already chosen. For others, name a new folder.",
        )
        return _fit(folder, timings or folder / TIMINGS, runtime, board)
    for name, kb in own.items():
        require(kb > 0, f"--{name} must be above 0, not {kb:g}.")
    target = Board(board or DEFAULT_BOARD, runtime=runtime or "tflm")
    limits = Limits({**target.limits, **own, "latency_ms": MAX_PROBE_MS})
    return _write_probes(folder, target, limits, 30 if probes is None else probes)


def _write_probes(folder: Path, board: Board, limits: Limits, count: int) -> Probes:
    require(
        MIN_PROBES <= count <= MAX_PROBES, f"--probes must lie in {MIN_PROBES} to {MAX_PROBES}."
    )
    require(
        not (folder / TIMINGS).exists(),
        f"{folder} holds a {TIMINGS} but no {MANIFEST}. Choose another folder.",
    )
    chosen = choose_probes(count, lambda probe: limits.admit(board.estimate(probe)))
    probes = {f"probe_{i:02}": probe for i, probe in enumerate(chosen)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, probe in probes.items():
        for path, content in _probe_files(name, lower(probe), board.runtime).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / path, content)
    write_atomically(folder / TIMINGS, "probe,latency_ms\n" + "".join(f"{n},\n" for n in probes))
    manifest = {
        "runtime": board.runtime,
        "board": board.board_name,
        "probes": {name: str(probe) for name, probe in probes.items()},
        "architectures": {name: probe.as_data() for name, probe in probes.items()},
    }
    write_versioned(folder / MANIFEST, FORMAT_VERSION, manifest)
    arena_kb = max(board.estimate(probe)["ram_kb"] for probe in chosen)
    used = sorted({OPERATORS[op.kind].name for probe in chosen for op in lower(probe)})
    return Probes(folder, count, arena_kb, used if board.runtime == "tflm" else ())


def _probe_files(name: str, graph: Graph, runtime: Runtime) -> Mapping[str, bytes | str]:
    if runtime == "c":
        files = library(program_of(with_trained_ranges(untrained(graph))), DEFAULT_NAME)
        return {f"{name}/{path}": content for path, content in files.items()}
    file = serialize(untrained(graph))
    return {f"{name}.tflite": file, f"{name}.cc": byte_array("hwnas_model", file)}


def _fit(folder: Path, path: Path, named: Runtime | None, board: str | None) -> LatencyFit:
    stored = read_versioned(folder / MANIFEST, FORMAT_VERSION, "hwnas calibrate", "probes")
    stored = upgrades.probes(stored)
    runtime: Runtime = "c" if stored["runtime"] == "c" else "tflm"
    require(named in (None, runtime), f"The probes in {folder} are for --runtime={runtime}.")
    require(
        board is None or stored["board"] in (Board(board).board_name, None),
        f"The probes in {folder} are for --board={stored['board']}.",
    )
    try:
        listed = stored["architectures"]
        probes = {name: lower(upgrades.architecture(one)) for name, one in listed.items()}
    except (ValueError, TypeError, KeyError, AttributeError) as damage:
        raise HwnasError(f"{folder / MANIFEST} is damaged.") from damage
    timings = _read_timings(path, probes)
    require(
        len(timings) >= MIN_PROBES,
        f"{path} has timings for {len(timings)} probes, and the fit needs {MIN_PROBES} or more. "
        "Enter each probe's milliseconds under latency_ms.",
    )
    graphs, times = [probes[name] for name in timings], np.array(list(timings.values()))
    error = held_out_error(work_matrix(graphs, runtime), times)
    macs = np.array([[sum(op.macs for op in graph)] for graph in graphs], dtype=np.float64)
    model = LatencyModel.fit(graphs, times.tolist(), runtime)
    model.save(folder / MODEL)
    worst = max(timings, key=lambda name: abs(np.log(model(probes[name]) / timings[name])))
    from_macs = held_out_error(macs, times)
    return LatencyFit(folder / MODEL, len(timings), len(probes), error, from_macs, worst)


def _read_timings(path: Path, probes: Mapping[str, Graph]) -> dict[str, float]:
    """Each probe's median milliseconds. Rows with no timing are left out."""
    sheet = read_sheet(path, "latency_ms")
    name_column, time_column = sheet.index("probe"), sheet.index("latency_ms")
    sheet = sheet.filled(time_column)
    timings: dict[str, list[float]] = {}
    rows = zip(sheet.texts(name_column), sheet.numbers(time_column).tolist(), strict=True)
    for row, (cell, milliseconds) in enumerate(rows):
        if (name := Path(cell).stem.lower()) not in probes:
            raise sheet.error(row, name_column, f"holds '{cell}', which is none of these probes")
        if milliseconds <= 0:
            raise sheet.error(row, time_column, "must be above 0")
        timings.setdefault(name, []).append(milliseconds)
    return {name: float(np.median(values)) for name, values in timings.items()}
