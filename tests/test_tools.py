"""The tools keep up with the package, although no test runs them in full."""

import re
import shutil
import subprocess
import sys

from tests.helpers import ROOT
from tools.benchmarks.pretrained import VARIED, comparisons

TOOLS = ROOT / "tools"
BENCHMARKS = {path.stem for path in TOOLS.glob("benchmarks/[a-z]*.py")} - {"common"}


def test_every_tool_imports():
    paths = (path.relative_to(TOOLS).with_suffix("") for path in TOOLS.rglob("[a-z]*.py"))
    paths = (path for path in paths if path.name != "convert_keras_models")  # it needs TensorFlow
    program = "\n".join(f"import {'.'.join(path.parts)}" for path in paths)
    program = f"import sys; sys.path[:0] = {[str(ROOT), str(TOOLS)]}\n{program}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_bench_lists_every_benchmark_with_a_sentence():
    lines = subprocess.check_output([TOOLS / "bench"], text=True).splitlines()[2:]
    assert {line.split()[0] for line in lines} == BENCHMARKS
    assert all(line.endswith(".") for line in lines)


def test_the_manual_cites_every_benchmark_and_no_other():
    manual = " ".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    assert {*re.findall(r"tools/bench\s+([a-z]\w*)", manual)} == BENCHMARKS


def test_every_testbed_and_stored_result_serves_a_tool():
    code = "".join(path.read_text() for path in TOOLS.rglob("*.py"))
    imports = " ".join(re.findall(r"^from .*", code, re.M))
    for testbed in TOOLS.glob("benchmarks/testbeds/[a-z]*.py"):
        assert re.search(rf"\b{testbed.stem}\b", imports), testbed
    for results in TOOLS.glob("benchmarks/results/*"):
        assert re.search(rf'"{results.stem.removeprefix("curves_")}(.jsonl)?"', code), results


def test_a_comparison_pairs_the_seeds_that_both_arms_ran_on_as_many_cores():
    def cells(arm, errors, seed=0, cores=2, instructions=10):
        known = {"arm": arm, "time": 60, "seed": seed, "cores": cores, "instructions": instructions}
        return [known | {"set": s, "accuracy_int8": 1 - e} for s, e in zip(VARIED, errors, strict=False)]  # fmt: skip

    paired = cells("build", [0.1, 0.2, 0.2, 0.05], instructions=5) + cells("before", [0.2] * 4)
    unpaired = cells("build", [0.9] * 4, seed=1) + cells("before", [0.9] * 4, cores=1)
    [[*_, seeds, errors, instructions]] = comparisons(paired + unpaired + cells("fixed", [0.5] * 3))
    assert (seeds, errors, instructions[:4]) == (1, "0.59 (0.50, 1.00, 1.00, 0.25)", "0.50")


def test_bench_refuses_an_unknown_name():
    done = subprocess.run([TOOLS / "bench", "common"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "no benchmark 'common'" in done.stderr


def test_two_first_calls_at_once_install_once(tmp_path):
    (tmp_path / "tools").mkdir(), (tmp_path / ".venv/bin").mkdir(parents=True)
    setup, pip = shutil.copy(TOOLS / "setup", tmp_path / "tools"), tmp_path / ".venv/bin/pip"
    (tmp_path / "pyproject.toml").touch()
    pip.write_text("#!/bin/sh\nsleep 0.5; echo installed >> calls\n"), pip.chmod(0o755)
    assert [one.wait() for one in [subprocess.Popen([setup]) for _ in range(2)]] == [0, 0]
    assert (tmp_path / "calls").read_text() == "installed\n"
