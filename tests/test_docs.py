"""The manual's snippets run, and its links lead somewhere."""

import re

import pytest

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
def test_a_python_snippet_runs(code):
    names = {"__name__": "snippet"}
    exec(code, names)
    assert len(names) > 2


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
