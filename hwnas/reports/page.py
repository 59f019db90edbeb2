"""Turns a verdict and sections into one HTML file that needs nothing else."""

from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hwnas.support.sections import Chart, Folded, Highlight, Section, shown
from hwnas.support.wording import as_title, counted
from hwnas.version import __version__


class Step(NamedTuple):
    """Something for the reader to do, with the command that does it."""

    text: str
    command: str = ""


class Verdict(NamedTuple):
    """The first screen of a page: a sentence or two, the main figures, and what to do next."""

    headline: str
    highlights: Sequence[Highlight] = ()
    steps: Sequence[Step] = ()


class Page(NamedTuple):
    """What a report shows.

    Attributes:
        facts: What the verdict rests on, as titles and sentences.
        about: A few words on what the page is about, shown below its title.
        sharing: What to know before passing the page on. It follows the count of any examples.
    """

    title: str
    verdict: Verdict
    facts: Sequence[tuple[str, str]]
    sections: Sequence[Section]
    about: Sequence[str] = ()
    sharing: Step | None = None


def render(page: Page) -> str:
    environment = Environment(
        loader=PackageLoader("hwnas.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": shown, "as_title": as_title, "named": _named}
    environment.tests["folded"] = lambda cell: isinstance(cell, Folded)
    sections = [Section("What these figures rest on", facts=page.facts), *page.sections]
    filled = [s for s in sections if s.charts or s.rows or s.blocks or s.facts or s.exhibits]
    return environment.get_template("page.html").render(
        page=page, sections=filled, held=_examples_text(filled), version=__version__
    )


def _named(chart: Chart) -> Markup:
    """A chart's drawing, with the name that a screen reader gives it."""
    name = chart.caption if chart.caption.endswith(".") else chart.name
    start = Markup('<svg role="img" aria-label="{}"').format(name)
    return start + Markup(str(chart.svg).removeprefix("<svg"))


def _examples_text(sections: Sequence[Section]) -> str:
    """Says which of the user's examples a page holds, or nothing if it holds none."""
    exhibits = [one for section in sections for one in section.exhibits]
    form = "sound" if any(one.get("sound") for one in exhibits) else "picture"
    text = f"This page holds {counted(len(exhibits), form)} of your data, with the files' names."
    return text if exhibits else ""
