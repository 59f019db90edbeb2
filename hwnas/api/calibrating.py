"""`calibrate`: writes probe models, and later fits a latency model to their timings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hwnas.architecture import Architecture
from hwnas.architecture.graph import Graph, lower
from hwnas.backends.base import Runtime
from hwnas.backends.c.backend import constant_bytes
from hwnas.backends.probing import PROGRAM, operators, probe_files
from hwnas.backends.tflm.file import estimated_bytes
from hwnas.runs import upgrades
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import quoted, read_versioned, write_atomically, write_versioned
from hwnas.support.sheets import read_sheet
from hwnas.targets.base import KB
from hwnas.targets.board import DEFAULT_BOARD, Board
from hwnas.targets.latency import LatencyModel, held_out_ratios, library_of, work_matrix
from hwnas.targets.probes import choose_probes
from hwnas.trials.limits import Limits

FORMAT_VERSION = 1
MANIFEST, TIMINGS, MODEL = "probes.json", "timings.csv", "latency.json"
MIN_PROBES, MAX_PROBES = 12, 100
MAX_PROBE_MS = 5000
POOR_FIT = 0.25
KERNELS_KB, WITH_CALLS = 14, 1.1  # the most code that the probes share, and that each adds


@dataclass(frozen=True)
class Probes:
    """The probe models that `calibrate` wrote, and the size of the program that times them."""

    folder: Path
    count: int
    arena_kb: float
    operators: Sequence[str]  # for TFLite Micro's resolver; the C library needs none
    flash_kb: float
    fits_whole: bool

    def __repr__(self) -> str:
        call = "Invoke() in TFLite Micro" if self.operators else "model_run() of the C library"
        program, parts = self.folder / PROGRAM, ""
        if not self.fits_whole:
            parts = f" That is too much at once: time a part at a time, as {PROGRAM}.h says."
        return (
            f"Wrote {self.count} probe models to {self.folder}. The program in {program} times "
            f"{call} for each. It needs an arena of {self.arena_kb + 0.5:.0f} KiB, and "
            f"{self.flash_kb + 0.5:.0f} KiB of flash.{parts}\n\nNext:\n"
            f"  Run it on the device: it is an Arduino sketch, and {PROGRAM}.h serves any SDK\n"
            f"  Save what it prints as {self.folder / TIMINGS}\n"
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
    runtime: Runtime

    def __repr__(self) -> str:
        doubt = (
            f"That is poor. Check that every timing is in ms, starting with {self.worst_probe}.\n"
        )
        return (
            f"Fitted to {self.timed} of {self.probes} probes. Held-out error: {self.error:.1%} on "
            f"average (MACs alone: {self.error_from_macs:.1%}).\n{doubt * (self.error > POOR_FIT)}"
            f"Use it with: --target.latency_model={quoted(self.path)} "
            f"--target.runtime={self.runtime}"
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
    """Writes small models to time on your device, called probes, into a new folder. Called on a
    folder that has their timings, it fits a latency model to them.

    Args:
        folder: The folder of the probes, which are small models to time. Default: probes.
        board: The board that the probes must fit. Default: stm32f401re.
        runtime: The runtime that you will time. Default: the one that build takes for this board.
        ram_kb: The RAM that a probe may use, for a board that is not listed.
        flash_kb: The flash that a probe may use, for a board that is not listed.
        probes: The number of probes, from 12 to 100. Default: 30.
        timings: The file of measured times. Default: timings.csv in the folder.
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
    target = Board(board or DEFAULT_BOARD, runtime=runtime or "auto")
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
    # The probes share their code, of which the C library's kernels are a part.
    shared_kb = KERNELS_KB if board.runtime == "c" else 0

    def own_kb(probe: Architecture) -> float:
        graph = lower(probe)
        return (constant_bytes(graph) if board.runtime == "c" else estimated_bytes(graph)) / KB

    def fits(probe: Architecture) -> bool:
        return limits.admit(board.estimate(probe))

    room_kb = max(limits["flash_kb"] - shared_kb, 1)
    chosen = choose_probes(count, fits, lambda probe: own_kb(probe) * WITH_CALLS / room_kb)
    probes = {f"probe_{i:02}": probe for i, probe in enumerate(chosen)}
    graphs = {name: lower(probe) for name, probe in probes.items()}
    arena_kb = max(board.estimate(probe)["ram_kb"] for probe in chosen)
    files = probe_files(graphs, board.back_end(), round(arena_kb * KB))
    for path, content in files.items():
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
    used = operators(graphs.values()) if board.runtime == "tflm" else ()
    total_kb = WITH_CALLS * sum(map(own_kb, chosen))
    return Probes(folder, count, arena_kb, used, shared_kb + total_kb, total_kb <= room_kb)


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
    timed_on = stored["board"] if runtime == "c" else None
    library = library_of(timed_on) if runtime == "c" else None
    ratios = held_out_ratios(work_matrix(graphs, library), times)
    # A prediction of 0, which absurd timings can give, would leave the range without an end.
    ends = 1 / max(float(ratios.max()), 1), 1 / float(np.clip(ratios.min(), 0.01, 1))
    model = replace(LatencyModel.fit(graphs, times.tolist(), runtime, timed_on), range=ends)
    model.save(folder / MODEL)
    worst = max(timings, key=lambda name: abs(np.log(model(probes[name]) / timings[name])))
    macs = np.array([[sum(op.macs for op in graph)] for graph in graphs], dtype=np.float64)
    error, from_macs = (float(abs(r - 1).mean()) for r in (ratios, held_out_ratios(macs, times)))
    return LatencyFit(folder / MODEL, len(timings), len(probes), error, from_macs, worst, runtime)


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
