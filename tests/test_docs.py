"""The manual's snippets run, and its links lead somewhere."""

import ast
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hwnas.backends.cores import Machine
from hwnas.data.augmentation import FOR_PHOTOS
from tests.helpers import ROOT, SERIAL, parsed, photos
from tests.networks.sources import saved_source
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
PHOTOS = ("--data=ImageFolder", "--data.path=photos")
# What to add to a command that contains each text.
SCALED_DOWN = {
    "fit": (*ONE_WORKER, *TINY_PROXY),
    "build ": (
        *TINY_PROXY[1:],
        "--teacher=null",
        "--train.epochs=1",
        *PLAIN,
    ),
    "--time=": ("--time=10m", "--max_evaluations=1", "--stopper=NoStopper"),
    "--board=nrf52840 --time": ("--limits.macs_count=6e5",),
    "0-9a-f": ("--data.group=_([a-z]+)_",),
    "motionsense": (r"--data.group=(\d+)",),
    "calibrate probes": ("--probes=12",),
    "--config pretrained": (
        "--pretrained=tiny",
        "--stopper=NoStopper",
        "--max_evaluations=1",
        "--proxy.min_scored=0",
        *PLAIN,
    ),
    "quickstart": ("--max_proposals=3",),
    "run_dir=study": ("--max_proposals=30", "--gate.warmup=25", "--space.depths=[2]"),
    "--config deploy": ("--max_proposals=2", "--proxy.min_steps=0"),
    "--stopper=Race": ("--trainer.max_epochs=2", "--max_proposals=7"),
    "cifar10/config": ("--max_proposals=2", "--stopper=NoStopper", *PHOTOS, "--data.size=32"),
    "aci_": ("--max_proposals=2", "--data=Digits"),
    "--config frontier": ("--proposer.budget=16", "--space.depths=[2]"),
    "margin --config": (*ONE_WORKER, *TINY_PROXY, "--tasks=2", "--coverage=0.5"),
    "train run": (*ONE_WORKER, "--top=1", "--epochs=1", "--train.tolerance=1"),
}


def name_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def blocks(language):
    found = (
        (page, re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)) for page in PAGES
    )
    return [
        pytest.param(code, id=f"{name_of(page)}-{i}")
        for page, codes in found
        for i, code in enumerate(codes)
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_snippet_runs_with_every_method_that_it_defines(code):
    photos()
    tree, names = ast.parse(code), {"__name__": "snippet", "ran": (ran := set())}
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    methods = [node for kind in classes for node in kind.body if isinstance(node, ast.FunctionDef)]
    for method in methods:
        method.body[:0] = ast.parse(f"ran.add({method.lineno})").body
    exec(compile(tree, "snippet", "exec"), names)
    assert len(names) > 3
    assert ran == {method.lineno for method in methods}


def run_scaled_down(line, cli, *more):
    command, *words = shlex.split(line, comments=True)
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


WITH_COMMANDS = [page for page in PAGES if page != TUTORIAL and commands_in(page.read_text())]


@pytest.mark.usefixtures("few_probes")
@pytest.mark.parametrize("page", WITH_COMMANDS, ids=name_of)
def test_a_pages_commands_run_at_a_small_scale(page, cli, earlier_builds, monkeypatch):
    monkeypatch.setattr(Machine, "programs", ("no-emulator",))
    photos()
    if "new-photos" in page.read_text():
        photos("new-photos", seed=1)
    saved_source()
    trays(count=30)
    dial_files()
    machines("fan", takes=3, seconds=6)
    sounds("words", takes=1, background_s=0)
    shutil.make_archive("motionsense", "zip", motions())
    for folder in ("configs", "examples"):
        Path(folder).symlink_to(ROOT / folder)
    for line in commands_in(page.read_text()):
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
                epochs = ["--train.epochs=15"] * command.startswith("build")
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
