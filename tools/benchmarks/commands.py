"""The CPU time and memory of every command, and the CPU time of its Python function.

    tools/bench commands [--only CASE...] [--sizes small large] [--forms command function]
                         [--work WORK]

A command runs in a fresh process. A function runs in a copy of a process that has imported the
library, so its time is the work alone. Both count their child processes, and begin with an empty
cache. Trainings are cut to a few steps, so what is left is the cost around them. WORK keeps the
made-up inputs, and each case's output and log. It needs Linux or macOS.
"""

import compileall
import multiprocessing
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import hwnas

from .common import ROOT, parser_for, print_table
from .testbeds.command_inputs import SIZES, write_inputs

# On Linux a child's peak memory starts from its parent's, so a small process stands in between.
STOPWATCH = """
import os, sys
log = [(os.POSIX_SPAWN_DUP2, 2, 1)]
pid = os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ, file_actions=log)
_, status, usage = os.wait4(pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""
MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024
FORMS = "command", "function"
IMPORTED = [
    *(f"hwnas.api.{name}" for name in ("calibrating", "commands", "compiling", "evaluating")),
    *(f"hwnas.pipeline.{name}" for name in ("building.rounds", "margin", "report", "sweep")),
]
BRIEF_SEARCH = {
    "teacher": "null",
    "pretrained": "null",
    "max_evaluations": 1,
    "proxy.min_steps": 5,
    "limits.macs_count": 1_000_000,
}
TABLE = {"space.path": "table-{size}.csv"}
RANDOM_SEARCH = TABLE | {"proposer": "Random", "filter": "NoFilter", "max_evaluations": "{trials}"}


@dataclass(frozen=True)
class Case:
    """A command, and the same as a call of a function of hwnas. Both may hold `{size}`, `{out}`,
    `{source}` and the amounts of `SIZES`. One with no call has no input either.

    Attributes:
        keys: Config keys, which the command gets as flags and the call as `keys`.
        source: The case whose output this one reads.
        writes_source: It works on a copy of that output, in `{out}`.
        refusal: A word that its error must hold, where it is meant to fail.
    """

    command: str
    call: str | None = None
    keys: Mapping[str, str | int] = field(default_factory=dict)
    source: str | None = None
    writes_source: bool = False
    refusal: str | None = None


CASES = {
    "help": Case("--help"),
    "build-help": Case("build --help"),
    "fit-help": Case("fit --help"),
    "wrong-path": Case("inspect phtoos", refusal="phtoos"),
    "wrong-key": Case("fit --config smoke --max_propsals=3", refusal="max_propsals"),
    "boards": Case("boards"),
    "inspect": Case("inspect photos-{size}", "inspect('photos-{size}')"),
    "build": Case(
        "build photos-{size} --board=nrf52840 --out={out}",
        "build('photos-{size}', 'nrf52840', out='{out}', overrides=keys)",
        BRIEF_SEARCH | {"train.epochs": 2},
    ),
    "train": Case("train {out} --epochs=1", "train('{out}', epochs=1)", {}, "build", True),
    "export": Case("export {source} --out={out}", "export('{source}', out='{out}')", {}, "build"),
    "predict": Case(
        "predict {source} new-{size} --csv={out}.csv",
        "predict('{source}', 'new-{size}', csv='{out}.csv')",
        source="build",
    ),
    "evaluate": Case(
        "evaluate {source} new-{size}", "evaluate('{source}', 'new-{size}')", {}, "build"
    ),
    "suggest": Case(
        "suggest {source} new-{size}", "suggest('{source}', 'new-{size}')", {}, "build"
    ),
    "fit": Case("fit --config table", "fit('table', keys)", RANDOM_SEARCH | {"run_dir": "{out}"}),
    "report": Case(
        "report {source} --out={out}.html", "report('{source}', out='{out}.html')", source="fit"
    ),
    "replay": Case("replay {source} --delta 0.1", "replay('{source}', delta=[0.1])", source="fit"),
    "sweep": Case(
        "sweep sweep.yaml --out={out}", "sweep('sweep.yaml', keys, out='{out}')", RANDOM_SEARCH
    ),
    "margin": Case(
        "margin --config table --tasks=19 --out={out}.json",
        "margin('table', keys, tasks=19, out=Path('{out}.json'))",
        TABLE | {"proposer": "Frontier"},
    ),
    "compile": Case(
        "compile model-{size}.tflite --out={out}", "compile('model-{size}.tflite', out='{out}')"
    ),
    "calibrate": Case(
        "calibrate {out} --probes={probes}", "calibrate(Path('{out}'), probes={probes})"
    ),
}


def fresh_process(arguments: list[str], log: Path, refusal: str | None = None) -> list[float]:
    """The seconds, and the megabytes of its largest process."""
    with log.open("w") as file:
        command = [sys.executable, "-S", "-c", STOPWATCH, *arguments]
        seconds, peak, status = map(float, subprocess.check_output(command, stderr=file).split())
    if not (status and refusal in log.read_text() if refusal else status == 0):
        sys.exit(f"A case failed. See {log.absolute()}")
    return [seconds, peak / MAXRSS_PER_MB]


def cpu_seconds() -> float:
    return sum(os.times()[:4])  # with the children that have ended


def called(call: str, keys: Mapping[str, str], out: Path) -> list[float]:
    with out.with_suffix(".log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    began = cpu_seconds()
    exec(f"hwnas.{call}", {"hwnas": hwnas, "keys": keys, "Path": Path})
    return [cpu_seconds() - began]


def measured(name: str, size: str, form: str) -> list[float]:
    case, out = CASES[name], Path("outputs", f"{name}-{size}-{form}")
    source = output_of(case.source, size) if case.source else None
    out.with_suffix(".done").unlink(missing_ok=True)
    for folder in (out, "cache"):
        shutil.rmtree(folder, ignore_errors=True)
    if case.writes_source:
        shutil.copytree(source, out)
    values = {"size": size, "out": out, "source": source, **SIZES[size]._asdict()}
    keys = {key: str(value).format(**values) for key, value in case.keys.items()}
    if form == "command":
        words = [*case.command.format(**values).split(), *(f"--{k}={v}" for k, v in keys.items())]
        cost = fresh_process(["-m", "hwnas", *words], out.with_suffix(".log"), case.refusal)
    else:
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            cost = pool.submit(called, case.call.format(**values), keys, out).result()
    out.with_suffix(".done").touch()
    return cost


def output_of(name: str, size: str) -> Path:
    if done := next(Path("outputs").glob(f"{name}-{size}-*.done"), None):
        return done.with_suffix("")
    measured(name, size, "function")
    return output_of(name, size)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=[*CASES], metavar="CASE")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=[*SIZES])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--work", type=Path, default=Path("runs/commands"))
    options = parser.parse_args()
    (options.work / "outputs").mkdir(parents=True, exist_ok=True)
    os.chdir(options.work)
    write_inputs(Path())
    compileall.compile_dir(ROOT / "hwnas", quiet=1)
    os.environ.update(XDG_CACHE_HOME=str(Path("cache").absolute()), WANDB_MODE="disabled")
    os.environ["MPLCONFIGDIR"] = str(Path("matplotlib").absolute())
    multiprocessing.set_forkserver_preload(IMPORTED)
    columns, rows = [*product(options.forms, options.sizes)], []
    for name in options.only:
        own = columns if CASES[name].call else [one for one in columns[:1] if "command" in one]
        costs = [measured(name, size, form) for form, size in own]
        cells = [f"{cost[0]:.2f}" for cost in costs] + [""] * (len(columns) - len(costs))
        peak = max((size for cost in costs for size in cost[1:]), default=0)
        rows.append([name, *cells, f"{peak:,.0f}" if peak else ""])
        print(*rows[-1], file=sys.stderr)
    print_table(["Case", *(f"{form}, {size}, s" for form, size in columns), "MB"], rows)
    if "command" in options.forms:
        seconds, megabytes = fresh_process(["-c", "import lightning"], Path("lightning.log"))
        print(f"Importing Lightning takes {seconds:.2f} s and {megabytes:,.0f} MB.")


if __name__ == "__main__":
    main()
