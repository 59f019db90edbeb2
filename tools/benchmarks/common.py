"""What the benchmarks share: the data folder, and a resumable parallel map."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from hwnas.spaces import Table
from hwnas.support.environment import environment

ROOT = Path(__file__).resolve().parents[2]
RESULTS_FOLDER = Path(__file__).with_name("results")
TABLES = ("nas_bench_macro_cifar10", "nb201_cifar10", "nb201_cifar100")


def parser_for(docstring: str, **options: Any) -> argparse.ArgumentParser:
    """A parser whose help shows a benchmark's method as its docstring lays it out."""
    formatter = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(description=docstring, formatter_class=formatter, **options)


def data_file(name: str) -> Path:
    """A file of the public data, which docs/evidence.md lists with its credits.

    The .npz files have the layout of `Arrays`, with `class_names`. CIFAR-10's is a balanced subset
    of 12,000 training and 2,000 test images. TrashNet is a zip of SPLIT/CLASS/ folders, the
    spoken digits are DIGIT/DIGIT_SPEAKER_TAKE.wav, MotionSense is
    SPLIT/ACTIVITY/subjectNN_trialNN.csv, and the gestures are an export of Edge Impulse. The tables
    have the layout of `Table`. NAS-Bench-Macro's has a column `macs_count`. NAS-Bench-201's have
    `accuracy_12epochs`, and `latency_raspi4_ms` for CIFAR-10 or `latency_pi5_litert_ms` for
    CIFAR-100.
    """
    path = Path(os.environ.get("HWNAS_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        sys.exit(f"{path} is missing. Set HWNAS_TEST_DATA as docs/evidence.md says.")
    return path


def resumable_map(
    function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], log: Path, workers: int
) -> dict[tuple[Any, ...], Any]:
    """Runs `function(*job)` for each job that `log` does not hold yet."""
    log.parent.mkdir(parents=True, exist_ok=True)
    lines = log.read_text().splitlines() if log.exists() else []
    results = {tuple(job): result for job, result in map(json.loads, lines)}
    os.environ.update(environment(threads=1))
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool, log.open("a") as file:
        futures = {pool.submit(function, *job): job for job in jobs if job not in results}
        for future in as_completed(futures):
            results[futures[future]] = future.result()
            print(json.dumps([futures[future], future.result()]), file=file, flush=True)
    return {job: results[job] for job in jobs}


def stored_cells(path: Path) -> list[dict[str, Any]]:
    return [*map(json.loads, path.read_text().splitlines())] if path.exists() else []


def store_cell(path: Path, cell: dict[str, Any]) -> None:
    with path.open("a") as file:
        print(json.dumps(cell), file=file)


def half_width(values: Sequence[float]) -> float:
    """Half the width of the 95% t interval of the mean."""
    return float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / len(values) ** 0.5)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print()
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print()


@cache
def shared_table(name: str) -> Table:
    return Table(str(data_file(f"tables/{name}.csv")))
