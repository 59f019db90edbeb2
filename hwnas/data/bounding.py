"""Gives arrays of values the bounds that they are clipped to, and tells of their glitches."""

from dataclasses import replace

from hwnas.data.findings import Finding, listed
from hwnas.data.glitches import SHOWN, usual_range
from hwnas.data.kinds import VALUES
from hwnas.data.splits import Source
from hwnas.support.wording import counted


def bounded(source: Source) -> Source:
    """The bounds depend on the training split alone. The examples stay as they were read."""
    if source.train.kind is not VALUES:
        return source
    usual = usual_range(source.train)
    names = [
        source.numbered(name, position)
        for name, split in source.given.items()
        for position in usual.glitched(split)
    ]
    source = replace(source, train=replace(source.train, bounds=usual.bounds))
    if not names:
        return source
    low, high = usual.bounds
    text = (
        f"{counted(len(names), 'example has', 'examples have')} values far beyond all others: "
        f"{listed(names, SHOWN)}. Values are clipped to the range of the rest, {low:.4g} to "
        f"{high:.4g}."
    )
    finding = Finding("glitches", len(names), text, [[name] for name in names])
    return replace(source, findings=(*source.findings, finding))
