"""The manual's snippets run, and its links lead somewhere."""

import ast
import re
import shlex
from pathlib import Path

import pytest

from hwnas.data.augmentation import FOR_PHOTOS
from tests.helpers import ROOT, SERIAL, parsed, photos
from tests.signals.recordings import sounds

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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
    "build photos": ("--limits.latency_ms=60",),
    "build words": ("--limits.macs_count=1e5",),
    "quickstart": ("--max_proposals=3",),
    "--config deploy": ("--max_proposals=2", "--proxy.min_steps=0"),
    "--stopper=Race": ("--trainer.max_epochs=2", "--max_proposals=7"),
    "cifar10/config": ("--max_proposals=2", *PHOTOS, "--data.size=32"),
    "aci_": ("--max_proposals=2", "--data=Digits"),
    "--config frontier": ("--proposer.budget=30",),
    "margin --config": (*ONE_WORKER, *TINY_PROXY, "--tasks=2", "--coverage=0.5"),
    "train run": (*ONE_WORKER, "--top=1", "--epochs=1", "--train.tolerance=1"),
}


def blocks(language):
    found = (
        (page, re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)) for page in PAGES
    )
    return [
        pytest.param(code, id=f"{page.stem}-{i}")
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


@pytest.mark.parametrize("code", [block for block in blocks("sh") if "hwnas " in block.values[0]])
def test_the_commands_run_at_a_small_scale(code, cli):
    photos()
    sounds("words", takes=1, background_s=0)
    for folder in ("configs", "examples"):
        Path(folder).symlink_to(ROOT / folder)
    for line in re.findall(r"^(?:tools/)?hwnas (.*)", code, re.M):
        command, *words = shlex.split(line, comments=True)
        if command == "fit":
            parsed(words)  # as written, before an override hides a wrong key
        smaller = (key for text, keys in SCALED_DOWN.items() if text in line for key in keys)
        status, _, errors = cli(command, *words, *smaller)
        assert status == 0, errors


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
            ]
