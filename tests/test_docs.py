"""The manual's snippets run, and its links lead somewhere."""

import ast
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

import hwnas
from hwnas.backends.cores import Machine
from hwnas.data.augmentation import FOR_PHOTOS
from hwnas.runs.winner import Finalist, Winner
from tests.helpers import ROOT, SERIAL, parsed, photos
from tests.signals.recordings import machines, motions, sounds
from tests.tasks.gauges import dial_files
from tests.tasks.trays import trays

pytestmark = pytest.mark.usefixtures("brief_preparation")
PAGES = sorted(
    page for place in ("*.md", "docs/**/*.md", "examples/*/*.md") for page in ROOT.glob(place)
)
TUTORIAL = ROOT / "docs/tutorial.md"
ONE_WORKER = (*SERIAL, "--executor.workers=1")
TINY_PROXY = ("--trainer.max_epochs=1", "--proxy.max_images=64", "--proxy.max_validation=32")
PLAIN = (*SERIAL, "--proxy.min_steps=0", "--train.tolerance=1", "--train.ranges=extremes")
PLAIN += tuple(f"--augmentation.{key}={type(value)()}" for key, value in FOR_PHOTOS.items())
# What to add to a command that contains each text.
SCALED_DOWN = {
    "fit": (*ONE_WORKER, *TINY_PROXY),
    "build ": (*TINY_PROXY[1:], "--teacher=null", "--train.epochs=1", *PLAIN),
    "--time=": ("--time=10m", "--max_evaluations=1", "--stopper=NoStopper"),
    "--board=nrf52840 --time": ("--limits.macs_count=6e5",),
    "0-9a-f": ("--data.group=_([a-z]+)_",),
    "motionsense": (r"--data.group=(\d+)",),
    "calibrate probes": ("--probes=12",),
    "quickstart": ("--max_proposals=2",),
    "--config smoke --filter=Recall": ("--max_proposals=2",),
    "--config deploy": ("--max_proposals=1", "--limits.macs_count=6e5", *PLAIN),
    "--stopper=Race": ("--trainer.max_epochs=2", "--max_proposals=2"),
    "--run_dir=probe": ("--max_proposals=22", "--space.depths=[2]", "--space.widths=[4]"),
    "aci_": ("--max_proposals=1", "--data=Digits"),
    "sweep ": (*SERIAL, *TINY_PROXY, "--max_proposals=1", "--data=Digits"),
    "replay runs/reproduce": ("--delta=0.1",),
    "--config frontier": ("--space.depths=[2]", "--space.widths=[4,8]", "--space.kernels=[3]"),
    "margin --config": (*ONE_WORKER, *TINY_PROXY, "--tasks=2", "--coverage=0.5"),
    "train run": (*ONE_WORKER, "--top=1", "--epochs=1", "--train.tolerance=1"),
}
# What makes the data of the commands that name it.
DATA = {
    "photos": photos,
    "new-photos": lambda: photos("new-photos", seed=1),
    "parts": lambda: trays(count=30),
    "dials": dial_files,
    "fan": lambda: machines("fan", takes=3, seconds=6),
    "words": lambda: sounds("words", takes=1, background_s=0),
    "motions": motions,
    "motionsense.zip": lambda: shutil.make_archive("motionsense", "zip", motions("recordings")),
}


def name_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def blocks(language):
    pages = (page for page in PAGES if page != TUTORIAL)  # which has a test of its own
    found = (
        (page, re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)) for page in pages
    )
    return [
        pytest.param(code, id=f"{name_of(page)}-{i}")
        for page, codes in found
        for i, code in enumerate(codes)
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_snippet_runs_with_every_method_that_it_defines(code, monkeypatch):
    if "check_task" in code and not shutil.which("cc"):
        pytest.skip("it needs a C compiler")
    if "photos" in code:
        photos()
    monkeypatch.setitem(sys.modules, "snippet", module := ModuleType("snippet"))  # for pickle
    tree, names, ran = ast.parse(code), vars(module), set()
    names["ran"] = ran
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    methods = [node for kind in classes for node in kind.body if isinstance(node, ast.FunctionDef)]
    for method in methods:
        method.body[:0] = ast.parse(f"ran.add({method.lineno})").body
    exec(compile(tree, "snippet", "exec"), names)
    assert ran == {method.lineno for method in methods}


def run_scaled_down(line, cli, *more):
    command, *words = shlex.split(line, comments=True)
    line = line.partition(" #")[0]
    if command == "fit":
        parsed(words)  # as written, before an override hides a wrong key
    smaller = (key for text, keys in SCALED_DOWN.items() if text in line for key in keys)
    status, output, errors = cli(command, *words, *smaller, *more)
    assert status == 0, errors
    return output


def commands_in(text):
    code = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    return re.findall(r"^(?:tools/)?hwnas (.*)", code, re.M)


@pytest.fixture(scope="session")
def earlier_builds(tmp_path_factory):
    """Several pages begin with the same build."""
    return tmp_path_factory.mktemp("builds")


def reproduce_briefly(words, monkeypatch):
    """Runs tools/reproduce in this process, with one delta and searches of 110 proposals."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    tool, paper = import_module("reproduce"), import_module("benchmarks.testbeds.paper")

    def one_by_one(_, jobs, *__):
        for config, folder, keys, seed in jobs:
            short = {"run_dir": folder, "seed_everything": seed, "max_proposals": 110}
            hwnas.fit(config, json.loads(keys) | short)

    monkeypatch.setattr(paper, "resumable_map", one_by_one)
    monkeypatch.setattr(tool, "DELTAS", (0.1,))
    monkeypatch.setattr(sys, "argv", ["reproduce", *words.split()])
    tool.main()


WITH_COMMANDS = [page for page in PAGES if page != TUTORIAL and commands_in(page.read_text())]


@pytest.mark.usefixtures("few_probes")
@pytest.mark.parametrize("page", WITH_COMMANDS, ids=name_of)
def test_a_pages_commands_run_at_a_small_scale(page, cli, earlier_builds, monkeypatch):
    monkeypatch.setattr(Machine, "programs", ("no-emulator",))
    text = page.read_text()
    for name in DATA.keys() & {
        word for line in commands_in(text) for word in re.split("[ =/]", line)
    }:
        DATA[name]()
    Path("examples").symlink_to(ROOT / "examples")
    shutil.copytree(ROOT / "configs", "configs")
    with Path("configs/sweeps/delta_tau.yaml").open("a") as sweep:
        sweep.write("run_cap: 1\n")
    for words in re.findall(r"^tools/reproduce (.*)", text, re.M):
        reproduce_briefly(words, monkeypatch)
        figures = re.findall(r"`(runs/reproduce/\S+)`", text)
        assert figures and all(Path(figure).exists() for figure in figures)
    for line in commands_in(text):
        kept = earlier_builds / re.sub(r"\W", "_", line)
        if line.startswith(("build", "fit")) and re.search(r"(out|run_dir)=run\b", line):
            shutil.rmtree("run", ignore_errors=True)
        if not line.startswith("build photos --board"):
            run_scaled_down(line, cli)
        elif kept.exists():
            shutil.copytree(kept, "run")
        else:
            run_scaled_down(line, cli)
            shutil.copytree("run", kept)


def test_the_tutorial_ends_in_the_firmwares_answer(cli):
    if not all(map(shutil.which, ("cc", "arm-none-eabi-gcc", "qemu-system-arm"))):
        pytest.skip("it needs a C compiler, Arm's compiler and QEMU")
    installed, printed = TUTORIAL.read_text().partition("## 2.")[2], {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", installed, re.S):
        if language in ("c", "python"):  # its first line names its file
            Path(code.split()[1]).write_text(code)
        for line in code.splitlines() if language == "sh" else ():
            program, command = line.split()[0], line.removeprefix("hwnas ")
            if program == "hwnas":
                epochs = ["--train.epochs=8"] * command.startswith("build")
                printed[command.split()[0]] = run_scaled_down(command, cli, *epochs)
            else:
                command = shlex.quote(sys.executable) + line[6:] if program == "python" else line
                printed[program] = subprocess.check_output(
                    command, shell=True, text=True, timeout=300
                )
    assert "seven" in printed["predict"]
    assert printed["./classify"] == printed["qemu-system-arm"] == "seven\n"


def test_the_reference_pages_are_those_of_the_code(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    pages = runpy.run_path(str(ROOT / "tools/write_reference.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text() != text]
    assert not stale, "Run tools/write_reference.py"
    assert not any("|  |\n" in text for text in pages.values()), "Something has no help"


def test_the_reference_has_every_field_of_a_runs_records():
    page, card = (ROOT / "docs/files.md").read_text(), (ROOT / "examples/keywords/card.json")
    card = json.loads(card.read_text())
    names = [one.name for kind in (hwnas.Summary, Winner, Finalist) for one in fields(kind)]
    names += [*card.keys() - {"format", "c"}, *(f"c.{key}" for key in card["c"])]
    documented = re.findall(r"`(.*?)`", "".join(re.findall(r"^\| (.*?) \|", page, re.M)))
    assert {*names} <= {*documented}


def test_the_written_manual_is_short():
    texts = [page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))]
    written = [text for text in texts if not text.startswith("<!-- tools/write_reference.py")]
    assert len(written) <= 22
    assert sum(len(text.split()) for text in written) <= 28_000


def test_every_scaling_down_serves_a_command():
    lines = [line for page in PAGES for line in commands_in(page.read_text())]
    assert not [text for text in SCALED_DOWN if not any(text in line for line in lines)]


def test_each_figure_of_the_readme_stands_on_the_page_that_it_links():
    results = (ROOT / "README.md").read_text().partition("## Results")[2].partition("\n## ")[0]
    claims = results.split("\n- ")[1:]
    for claim in claims:
        page = (ROOT / re.search(r"\]\((docs/[\w/.]+)", claim)[1]).read_text()
        figures = r"\d[\d,]*\.?\d*(?<![,.])"
        assert {*re.findall(figures, re.sub(r"\]\(.*?\)", "", claim))} <= {
            *re.findall(figures, page)
        }
    assert claims


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
            ]
