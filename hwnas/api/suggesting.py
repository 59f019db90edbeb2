"""`suggest`: lists the unlabelled files that are most worth labelling."""

from collections.abc import Iterator, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np

from hwnas.api.calls import entry_point
from hwnas.api.predicting import batches_in
from hwnas.data.dataset import MAX_UNLABELLED, Examples, Images
from hwnas.data.findings import skipped_lines
from hwnas.data.kinds import ModelInput, UnreadableError, kind_of
from hwnas.data.layouts.folders import Skipped
from hwnas.data.spill import gathered
from hwnas.events import Listener, notify
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.evaluating.recording import known_by
from hwnas.pipeline.evaluating.suggesting import are_new, covering
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.folder import Location
from hwnas.runs.upgrades import legacy
from hwnas.support.errors import HwnasError, require
from hwnas.support.wording import counted

MOST_PICKS = 1000


@entry_point
def suggest(
    run: Location,
    paths: Location | Sequence[Location],
    *,
    count: int = 50,
    listener: Listener | None = None,
) -> list[str]:
    """Lists the unlabelled files that are most worth labelling for a run's classifier, the best
    first. They are typical of the others, and unlike each other.

    Args:
        run: A run's folder.
        paths: A folder or zip of unlabelled files, up to 20,000 in all.
        count: How many to list. Default: 50.
        listener: Takes the call's events, in place of the terminal.
    """
    places = [
        Path(p).expanduser() for p in ([paths] if isinstance(paths, str | PathLike) else paths)
    ]
    for place in places:
        require(place.exists(), f"There is no file or folder {place}.")
    require(1 <= count <= MOST_PICKS, f"--count must lie in 1 to {MOST_PICKS:,}, not {count}.")
    finished = FinishedRun(run)
    chosen, name = Deliverable.of(finished), type(finished.task).__name__
    require(
        finished.task.has_classes, f"suggest is for a classifier, and this run's task is {name}."
    )
    kind, names, skipped = kind_of(chosen.input), list[str](), Skipped()
    require(kind.file_noun, "This model reads arrays of values, and suggest lists files.")
    wanted = ModelInput(chosen.input, 1, "reader" in legacy(finished.history.header).reading)

    def loaded() -> Iterator[Images]:
        for files in (one for p in places for one in batches_in(p, skipped, MAX_UNLABELLED)):
            for name, file in files.items():
                try:
                    if isinstance(example := kind.load(file, wanted), list):
                        raise UnreadableError("it is over two windows long. Cut it into clips")
                except (UnreadableError, HwnasError) as error:
                    skipped[name] = str(error).removeprefix(file).lstrip(",: ")
                    continue
                names.append(name)
                require(len(names) <= MAX_UNLABELLED, f"The limit is {MAX_UNLABELLED:,} files.")
                yield example

    first = next(examples := loaded(), None)
    require(names, " ".join([f"There is no readable {kind.file_noun}.", *skipped_lines(skipped)]))
    assert first is not None
    images = gathered(chain([first], examples), wanted.shape, first.dtype.type)
    inputs = Examples.of(images, np.zeros(len(images)))
    new = inputs.subset(are_new(inputs, known_by(finished, chosen)))
    require(len(new), "All of these files are copies of examples that have a label already.")
    for line in skipped_lines(skipped):
        notify(line)
    if copies := len(inputs) - len(new):
        notify(f"Left out {counted(copies, 'copy', 'copies')} of labelled files, or of each other.")
    features = np.concatenate([*map(chosen.model.features, new.chunks())])
    return [names[new.indices[pick]] for pick in covering(features, count)]
