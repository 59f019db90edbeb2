"""The time and memory of every command and its Python function, each in a fresh process.

    tools/bench startup [--checkout OTHER] [--only CASE...] [--repeats N] [--work WORK]

A case runs on a small input and on one ten times as large, with an empty cache. Trainings are cut
to a few steps, so what is left is the cost around them. WORK keeps the made-up inputs, each case's
output and its log. It needs Linux or macOS.
"""

import argparse
import compileall
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .common import ROOT, print_table
from .testbeds.startup_inputs import SIZES, write_inputs

# On Linux a child's peak memory starts from its parent's, so a small process stands in between.
STOPWATCH = """
import os, sys, time
began = time.perf_counter()
log = [(os.POSIX_SPAWN_DUP2, 2, 1)]
pid = os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ, file_actions=log)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""
MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024
LIGHTNING = ["-c", "import lightning"]
BRIEF_SEARCH = {
    "teacher": None,
    "max_evaluations": 1,
    "proxy.min_steps": 5,
    "limits.macs_count": 1_000_000,
}


@dataclass(frozen=True)
class Case:
    """A command, and the same as a Python call. Both may hold `{size}`, `{out}` and `{source}`.

    Attributes:
        keys: Config keys, which the command gets as flags and the call as `keys`.
        source: The case whose output this one reads.
        writes_source: It works on a copy of that output, in `{out}`.
        refusal: A word that its error must hold, where it is meant to fail.
    """

    command: str
    call: str | None = None
    keys: Mapping[str, str | int | None] = field(default_factory=dict)
    sizes: tuple[int, ...] = SIZES
    source: str | None = None
    writes_source: bool = False
    refusal: str | None = None


def building(data: str, sizes: tuple[int, ...] = (1,)) -> Case:
    keys = BRIEF_SEARCH | {"train.epochs": 2}
    call = f"hwnas.build('{data}', 'nrf52840', '1m', '{{out}}', keys)"
    return Case(f"build {data} --board=nrf52840 --time=1m --out={{out}}", call, keys, sizes)


def predicting(files: str, source: str, sizes: tuple[int, ...] = (1,)) -> Case:
    call = f"hwnas.predict('{{source}}', '{files}')"
    return Case(f"predict {{source}} {files}", call, sizes=sizes, source=source)


def fitting(config: str, keys: Mapping[str, str | int | None], **options) -> Case:
    call = f"hwnas.fit('{config}', keys)"
    return Case(f"fit --config {config}", call, {**keys, "run_dir": "{out}"}, **options)


PHOTOS = {"data": "ImageFolder", "data.path": "photos{size}"}
TABLE = {"space.path": "table{size}.csv"}
CASES = {
    "wrong-path": Case("inspect phtoos", "hwnas.inspect('phtoos')", sizes=(1,), refusal="phtoos"),
    "wrong-key": fitting("smoke", {"max_propsals": 3}, sizes=(1,), refusal="max_propsals"),
    "boards": Case("boards", sizes=(1,)),
    "inspect": Case("inspect photos{size}", "hwnas.inspect('photos{size}')"),
    "build": building("photos{size}", SIZES),
    "fit": fitting("deploy", PHOTOS | BRIEF_SEARCH),
    "train": Case(
        "train {out} --epochs=2", "hwnas.train('{out}', epochs=2)", source="fit", writes_source=True
    ),
    "export": Case(
        "export {source} --out={out}", "hwnas.export('{source}', out='{out}')", source="train"
    ),
    "compile": Case(
        "compile model{size}.tflite --out={out}", "hwnas.compile('model{size}.tflite', out='{out}')"
    ),
    "predict": predicting("photos{size}", "build", SIZES),
    "one-photo": predicting("photos1/class0/take0.jpg", "build"),
    "one-sound": predicting("sounds/class0/take0.wav", "build-sounds"),
    "one-sensor": predicting("sensors/class0/take0.csv", "build-sensors"),
    "report": Case(
        "report {source} --out={out}.html",
        "hwnas.report('{source}', out='{out}.html')",
        source="fit-table",
    ),
    "replay": Case(
        "replay {source} --delta 0.1",
        "from hwnas.api.replaying import replay; replay('{source}', delta=[0.1])",
        source="fit-table",
    ),
    "calibrate": Case(
        "calibrate {out} --probes={probes}",
        "from hwnas.api.calibrating import calibrate; calibrate(Path('{out}'), probes={probes})",
    ),
    "margin": Case(
        "margin --config table --tasks=19 --out={out}.json",
        "from hwnas.api.commands import margin\n"
        "margin('table', keys, tasks=19, out=Path('{out}.json'))",
        TABLE | {"proposer": "Frontier"},
    ),
}
RANDOM_SEARCH = {"proposer": "Random", "filter": "NoFilter", "max_evaluations": "{proposals}"}
UNTIMED = {
    "build-sounds": building("sounds"),
    "build-sensors": building("sensors"),
    "fit-table": fitting("table", TABLE | RANDOM_SEARCH),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class CaseFailedError(Exception):
    pass


class Checkout:
    """Runs cases with one checkout's hwnas, and keeps their outputs apart from another's."""

    def __init__(self, root: Path, work: Path) -> None:
        self.root, self.work = root, work
        self.outputs = Path(f"{root.name}-{hashlib.sha256(bytes(root)).hexdigest()[:6]}")
        (work / self.outputs).mkdir(exist_ok=True)
        compileall.compile_dir(root / "hwnas", quiet=1)

    def python(self, arguments: list[str], log: Path, refusal: str | None = None) -> Cost:
        shutil.rmtree(cache := self.work / "cache", ignore_errors=True)
        variables = os.environ | {
            "PYTHONPATH": str(self.root),
            "XDG_CACHE_HOME": str(cache),
            "MPLCONFIGDIR": str(self.work / "matplotlib"),
            "WANDB_MODE": "disabled",
        }
        with (log := self.work / log).open("w") as file:
            command = [sys.executable, "-S", "-c", STOPWATCH, *arguments]
            figures = subprocess.check_output(command, stderr=file, cwd=self.work, env=variables)
        seconds, peak, status = map(float, figures.split())
        if not (status and refusal in log.read_text() if refusal else status == 0):
            raise CaseFailedError(log)
        return Cost(seconds, peak / MAXRSS_PER_MB)

    def run(self, name: str, size: int, form: str) -> Cost:
        case, out = (CASES | UNTIMED)[name], self.outputs / f"{name}{size}-{form}"
        source = self.output_of(case.source, size) if case.source else None
        (done := self.work / out.with_suffix(".done")).unlink(missing_ok=True)
        shutil.rmtree(self.work / out, ignore_errors=True)
        if case.writes_source:
            shutil.copytree(self.work / source, self.work / out)
        values = {"size": size, "out": out, "source": source}
        values |= {"proposals": 150 * size, "probes": min(12 * size, 100)}  # calibrate's limits
        keys = {key: filled(value, values) for key, value in case.keys.items()}
        if form == "command":
            flags = (f"--{key}={'null' if value is None else value}" for key, value in keys.items())
            arguments = ["-m", "hwnas", *case.command.format(**values).split(), *flags]
        else:
            prelude = f"import hwnas; from pathlib import Path; keys = {keys}"
            arguments = ["-c", f"{prelude}; {case.call.format(**values)}"]
        cost = self.python(arguments, out.with_suffix(".log"), case.refusal)
        done.touch()
        return cost

    def output_of(self, name: str, size: int) -> Path:
        out = self.outputs / f"{name}{size}-command"
        if not (self.work / out.with_suffix(".done")).exists():
            self.run(name, size, "command")
        return out


def filled(value: str | int | None, values: Mapping[str, object]) -> str | int | None:
    if not isinstance(value, str):
        return value
    return int(text) if (text := value.format(**values)).isdigit() else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkout", type=Path, help="Another checkout, to time beside this one.")
    parser.add_argument("--only", nargs="+", choices=CASES, default=[*CASES], metavar="CASE")
    parser.add_argument("--repeats", type=int, default=1, help="The fastest of so many counts.")
    parser.add_argument("--work", type=Path, default=Path("runs/startup"))
    options = parser.parse_args()
    if options.checkout and not (options.checkout / "hwnas/__init__.py").is_file():
        parser.error(f"{options.checkout} is no checkout of hwnas.")
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more.")
    write_inputs(work := options.work.absolute())
    checkouts = [Checkout(root.resolve(), work) for root in (ROOT, options.checkout) if root]
    lightning = min(checkouts[0].python(LIGHTNING, Path("lightning.log")) for _ in range(3))
    failures = []

    def cells(checkout: Checkout, *which) -> list[str]:
        try:
            seconds, megabytes = min(checkout.run(*which) for _ in range(options.repeats))
        except CaseFailedError as log:
            failures.append(f"A case failed. See {log}")
            return ["failed", "", ""]
        return [f"{seconds:.2f}", f"{seconds / lightning.seconds:.2f}", f"{megabytes:,.0f}"]

    rows = []
    for name in options.only:
        for size in CASES[name].sizes:
            for form in ("command", "function") if CASES[name].call else ("command",):
                figures = (cell for one in checkouts for cell in cells(one, name, size, form))
                rows.append([name, size, form, *figures])
                print(*rows[-1], file=sys.stderr)
    titles = (title for one in checkouts for title in (f"{one.root.name}, s", "Ratio", "MB"))
    print_table(["Case", "Size", "As a", *titles], rows)
    seconds, megabytes = lightning
    print(f"Ratio is to `import lightning`: {seconds:.2f} s and {megabytes:.0f} MB.")
    print("MB is the peak resident memory of the largest process.")
    sys.exit("\n".join(dict.fromkeys(failures)) or None)


if __name__ == "__main__":
    main()
