"""`hwnas calibrate`: writes probe models, and later fits a latency model to their timings."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hwnas.architecture import Architecture
from hwnas.architecture.graph import Graph, lower
from hwnas.backends.integer_model import untrained
from hwnas.backends.tflm.arena import arena_bytes
from hwnas.backends.tflm.c_source import byte_array
from hwnas.backends.tflm.file import OPERATORS, serialize
from hwnas.cli.arguments import Parser
from hwnas.support.errors import require
from hwnas.support.files import read_versioned, write_atomically, write_versioned
from hwnas.support.sheets import read_sheet
from hwnas.targets.board import Board
from hwnas.targets.latency import LatencyModel, held_out_error, work_matrix
from hwnas.targets.probes import choose_probes
from hwnas.trials.trial import Costs

FORMAT_VERSION = 1
MANIFEST, TIMINGS, MODEL = "probes.json", "timings.csv", "latency.json"
MIN_PROBES, MAX_PROBES = 12, 100
MAX_PROBE_MS = 5000
POOR_FIT = 0.25


def main(arguments: Sequence[str]) -> None:
    parser = Parser("calibrate", f"Run it once to get the probes, and again with {TIMINGS} filled.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("probes"))
    parser.add_argument("--board", "--target.name", help="The probes fit it. Default: stm32f401re.")
    parser.add_argument("--ram_kb", type=float, help="For another board: the arena that it allows.")
    parser.add_argument("--flash_kb", type=float, help="And the size of model that it allows.")
    parser.add_argument("--probes", type=int, help="How many. Default: 30.")
    parser.add_argument("--timings", type=Path, help=f"Default: {TIMINGS} in the folder.")
    options = parser.parse_args(arguments)
    folder, own = options.folder, {"ram_kb": options.ram_kb, "flash_kb": options.flash_kb}
    if options.timings or (folder / MANIFEST).exists():
        require(
            options.probes is None and {*own.values()} == {None},
            f"The probes in {folder} are already chosen. For others, name a new folder.",
        )
        _fit(folder, options.timings or folder / TIMINGS)
        return
    board = Board(options.board) if options.board else Board()
    limits = {**board.limits, **{name: kb for name, kb in own.items() if kb is not None}}
    _write_probes(folder, board, limits, 30 if options.probes is None else options.probes)


def _write_probes(folder: Path, board: Board, limits: Costs, count: int) -> None:
    require(
        MIN_PROBES <= count <= MAX_PROBES, f"--probes must lie in {MIN_PROBES} to {MAX_PROBES}."
    )
    require(
        not (folder / TIMINGS).exists(),
        f"{folder} holds a {TIMINGS} but no {MANIFEST}. Choose another folder.",
    )
    limits = {**limits, "latency_ms": MAX_PROBE_MS}

    def fits(probe: Architecture) -> bool:
        costs = board.estimate(probe)
        return all(costs[name] <= limit for name, limit in limits.items())

    probes = {f"probe_{i:02}": probe for i, probe in enumerate(choose_probes(count, fits))}
    folder.mkdir(parents=True, exist_ok=True)
    for name, probe in probes.items():
        write_atomically(folder / f"{name}.tflite", file := serialize(untrained(lower(probe))))
        write_atomically(folder / f"{name}.cc", byte_array("hwnas_model", file))
    write_atomically(folder / TIMINGS, "probe,latency_ms\n" + "".join(f"{n},\n" for n in probes))
    manifest = {"probes": {name: str(probe) for name, probe in probes.items()}}
    write_versioned(folder / MANIFEST, FORMAT_VERSION, manifest)
    arena_kb = max(arena_bytes(lower(probe)) for probe in probes.values()) / 1024 + board.scratch_kb
    used = sorted({OPERATORS[op.kind].name for probe in probes.values() for op in lower(probe)})
    print(
        f"Wrote {count} probe models to {folder}, as .tflite and as C arrays. An arena of "
        f"{arena_kb + 0.5:.0f} KiB holds any of them.\nRegister these operators: {', '.join(used)}."
        "\n\nNext:\n"
        f"  Time one Invoke() of each on the device, and enter the milliseconds in "
        f"{folder / TIMINGS}\n  Then run: hwnas calibrate {shlex.quote(str(folder))}"
    )


def _fit(folder: Path, path: Path) -> None:
    stored = read_versioned(folder / MANIFEST, FORMAT_VERSION, "hwnas calibrate", "probes")[
        "probes"
    ]
    probes = {name: lower(a) for name, text in stored.items() if (a := Architecture.parse(text))}
    timings = _read_timings(path, probes)
    require(
        len(timings) >= MIN_PROBES,
        f"{path} has timings for {len(timings)} probes, and the fit needs {MIN_PROBES} or more. "
        "Enter each probe's milliseconds under latency_ms.",
    )
    graphs, times = [probes[name] for name in timings], np.array(list(timings.values()))
    error = held_out_error(work_matrix(graphs), times)
    macs = np.array([[sum(op.macs for op in graph)] for graph in graphs], dtype=np.float64)
    model = LatencyModel.fit(graphs, times.tolist())
    model.save(folder / MODEL)
    print(
        f"Fitted to {len(timings)} of {len(probes)} probes. Held-out error: {error:.1%} on average "
        f"(MACs alone: {held_out_error(macs, times):.1%})."
    )
    if error > POOR_FIT:
        worst = max(timings, key=lambda name: abs(np.log(model(probes[name]) / timings[name])))
        print(f"That is poor. Check that every timing is in ms, starting with {worst}.")
    print(f"Use it with: --target.latency_model={shlex.quote(str(folder / MODEL))}")


def _read_timings(path: Path, probes: Mapping[str, Graph]) -> dict[str, float]:
    """Rows with no timing are left out. A probe that was timed more than once gets the median."""
    sheet = read_sheet(path, "latency_ms")
    name_column, time_column = sheet.index("probe"), sheet.index("latency_ms")
    sheet = sheet.filled(time_column)
    timings: dict[str, list[float]] = {}
    rows = zip(sheet.texts(name_column), sheet.numbers(time_column), strict=True)
    for row, (cell, milliseconds) in enumerate(rows):
        if (name := Path(cell).stem.lower()) not in probes:
            raise sheet.error(row, name_column, f"holds '{cell}', which is none of these probes")
        if milliseconds <= 0:
            raise sheet.error(row, time_column, "must be above 0")
        timings.setdefault(name, []).append(milliseconds)
    return {name: float(np.median(values)) for name, values in timings.items()}
