"""Other labelled data as a trained model takes it, without the examples that its run has seen."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit.copies import Links, copies_among, signed_in
from hwnas.data.audit.groups import connected, key_links, matched_groups
from hwnas.data.audit.subjects import Subjects
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.findings import Finding, listed
from hwnas.data.labellings.base import labelling_named
from hwnas.data.layouts.fields import file_of
from hwnas.data.reading import Trained
from hwnas.data.splitting.remembered import Remembered, Role, marks_of
from hwnas.data.splitting.splits import Source, on_device, relations_in
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.pipeline.other_data.reading import source_for
from hwnas.pipeline.other_data.seen import Seen
from hwnas.support.errors import HwnasError, require
from hwnas.support.wording import counted

if TYPE_CHECKING:
    from hwnas.targets.streams import StreamTime

Mask = NDArray[np.bool_]
MOST_JUDGED = 5000
"""Up to so many seen examples, a pair must stand out among the neighbours of both, as in the audit.
Past that, only the new one's are looked at, which is faster and finds a few more."""


@dataclass(frozen=True)
class Known:
    """A trained model, with all that its run knows of its data."""

    run: FinishedRun
    model: QuantizedModel
    contract: dict[str, Any]
    remembered: Remembered
    seen: Seen

    @property
    def trained(self) -> Trained:
        labelling = self.run.task.labelling
        return Trained(self.contract, self.model.classes, labelling, self.remembered.shape)

    def recognized(self, source: Source) -> tuple[Mask, Mask, Links]:
        """Which examples it has seen, which are the run's own test examples, and which are copies
        of each other. A name is no clue, since new files are often numbered afresh."""
        examples, seen = source.train, self.seen
        digests = np.array(digests_of(examples))
        roles = self.remembered.roles.items()
        is_seen = np.isin(digests, [*seen.digests, *(d for (d, _), r in roles if r < Role.TEST)])
        is_tested = np.isin(digests, [d for (d, _), role in roles if role == Role.TEST]) & ~is_seen
        if seen.tested:
            is_tested = np.isin(digests, seen.tested.digests) & ~is_seen
        if source.copies is None:
            copies, is_copy = self._near_copies(source)
            is_seen |= is_copy
        else:
            copies, had = source.copies, {*seen.digests}
            is_seen[[i for i, excerpt in enumerate(source.excerpts) if excerpt in had]] = True
            is_flat = [(one == one[:, :1, :1]).all((1, 2, 3)) for one in examples.chunks()]
            is_seen &= ~np.concatenate(is_flat)  # one silence is like any other
        copies = np.hstack([copies, key_links(source.copy_of)])
        relatives = connected(np.hstack([copies, key_links(source.recordings)]), len(examples))
        return np.isin(relatives, relatives[is_seen]) & ~is_tested, is_tested, copies

    def _near_copies(self, source: Source) -> tuple[Links, Mask]:
        """The copies among the examples, and whether each is one of an example that it has seen."""
        examples, seen, start = source.train, self.seen, 0
        signed, labels = signed_in([examples]), examples.labels
        if seen.signatures is not None and seen.labels is not None:
            start, labels = len(seen.labels), np.r_[seen.labels, labels]
            signed, blanks = signed.after(seen.signatures), np.zeros((start, 1, 1, 1))
            source = replace(
                source, train=Examples.of(blanks, seen.labels, seen.targets), test=examples
            )
        ends = [0] * (start <= MOST_JUDGED) + [start, len(labels)]
        links = copies_among(signed, labels, ends, examples.shape)
        links = labelling_named(source.labelling).true_copies(source, links) - start
        is_within = links.min(0) >= 0
        return links[:, is_within], np.isin(examples.indices, links.max(0)[~is_within])


class OtherData:
    """It is also a task's `Calibration`. With `most_quiet`, only about so many windows of long
    recordings of a quiet class become examples.

    Attributes:
        source: All that was read, as one split.
        is_seen: Whether the run has seen each of those examples.
        kept: The others, as they were read, with their groups.
        is_tested: Whether each of the source's is one of the run's own test examples.
    """

    choices, is_held_out = 1, True

    def __init__(
        self, known: Known, data: object, group: str | None = None, most_quiet: int | None = None
    ) -> None:
        self.known, self.model, header = known, known.model, known.run.history.header
        source = source_for(replace(known.trained, most_quiet=most_quiet), header, data, group)
        self._require_fit(source.train)
        keys = (header.settings.get("data") or {}).get("init_args") or {}
        source = _in_groups(source, None if group else keys.get("group"))
        self._pattern = group or keys.get("group")
        self.source = source = replace(
            source, train=replace(source.train, bounds=self.model.bounds)
        )
        self.is_seen, self.is_tested, copies = known.recognized(source)
        require(
            not self.is_seen.all(),
            f"The run was trained or validated on all {len(self.is_seen):,} of these examples, "
            "or on copies of them, so a score would say nothing. Give it new data.",
        )
        relations = relations_in(
            source, copies, "auto" if group else keys.get("grouping") or "auto"
        )
        self.subjects: Subjects | None = relations.subjects
        self.kept = replace(source.train, groups=relations.kinships()[0].groups).subset(
            ~self.is_seen
        )

    def without_own_tests(self) -> "OtherData":
        """What a promise may rest on, so that the run's test score stays a fair one."""
        if not self.is_tested.any():
            return self
        other = copy(self)
        other.kept = self.kept.subset(~self.is_tested[self.kept.indices])
        require(
            len(other.kept),
            "These are the run's own test examples. A promise from them would flatter its test "
            "score. Calibrate on new data.",
        )
        for name in ("examples", "digests", "known_subjects"):
            vars(other).pop(name, None)
        return other

    @cached_property
    def digests(self) -> list[str]:
        return digests_of(self.kept)

    def _require_fit(self, examples: Examples) -> None:
        kind, wanted, shape = examples.kind, self.known.contract["kind"], self.model.input_shape
        is_same = kind.name == wanted or (kind.resizable and shape.channels not in (1, 3))
        require(is_same, f"The data holds {kind.name}, and this model reads {wanted}.")
        require(
            kind.offers(examples.shape, shape),
            f"The data's {kind.noun}s are {examples.shape}, and this model was trained on "
            f"{self.known.remembered.shape}.",
        )

    @cached_property
    def examples(self) -> Examples:
        """The kept examples, as the device would prepare them."""
        return on_device(self.source, self.kept, self.kept.indices, self.model.input_shape)

    def trained_on(self, most: int) -> Examples:
        raise HwnasError(
            "This task's promise needs the training data, so it cannot be recalibrated."
        )

    def names(self, examples: Examples) -> list[str]:
        names = self.source.names
        return [names[i] if names else f"example {i}" for i in examples.indices.tolist()]

    def dataset(self, examples: Examples, balanced: bool = False) -> Dataset:
        """A data set for the model, whose splits are both these examples."""
        model = self.model
        return Dataset(
            examples, examples, self.source.class_names, model.offset, model.scale, balanced,
            bounds=model.bounds, labelling=self.source.labelling,
        )  # fmt: skip

    @cached_property
    def known_subjects(self) -> list[str]:
        own = self.subjects.among(self.kept.indices) if self.subjects else []
        shared = {*own} & {*self.known.seen.subjects}
        if self._pattern and self.source.names:
            roles = self.known.remembered.roles.items()
            had = [name for (_, name), role in roles if role < Role.TEST]
            ours, theirs = (
                matched_groups(self._pattern, [*map(file_of, names)])
                for names in (self.names(self.kept), had)
            )
            shared |= {f"'{key}'" for key in {*ours} & {*theirs} if key}
        return sorted(shared)

    @property
    def has_known_sources(self) -> bool:
        return bool(self.known_subjects)

    @property
    def is_retargeted(self) -> bool:
        return self.known.run.is_retargeted

    @property
    def stream_time(self) -> "StreamTime | None":
        if not self.kept.kind.is_stream:  # which spares the parser
            return None
        return self.known.run.target.stream_time(self.model.architecture)

    @property
    def findings(self) -> Sequence[Finding]:
        """The reader's, but for those about carving splits."""
        return [one for one in self.source.findings if one.kind not in ("groups", "folds")]

    def is_mostly(self, finding: Finding) -> bool:
        """Whether a finding about files concerns those of most of the examples."""
        files = {case[0] for case in finding.cases}
        return 2 * sum(file_of(name) in files for name in self.names(self.kept)) > len(self.kept)

    def basis(self) -> str:
        """Sentences that say what a score on the kept examples leaves out, and whose it is."""
        sentences = []
        if left := self.names(self.source.train.subset(self.is_seen)):
            sentences.append(
                f"It leaves out {len(left):,} more, which the run has seen, or whose copy or group "
                f"it has: {listed(left, 2)}."
            )
        if own_tests := int(self.is_tested.sum()):
            are = counted(own_tests, "example is", "examples are")
            sentences.append(f"{are} from the run's own test split.")
        if self.known_subjects:
            sentences.append(
                f"Training had {listed(self.known_subjects)} too, so it says less about a new "
                "speaker, subject or machine."
            )
        return " ".join(sentences)


def digests_of(examples: Examples) -> list[str]:
    return [digest for digest, _ in marks_of(examples, ())]


def _in_groups(source: Source, pattern: str | None) -> Source:
    """With the groups of the run's `data.group`, if these files are named like its own."""
    keys = matched_groups(pattern, [*map(file_of, source.names)]) if pattern else []
    if not any(keys):
        return source
    pairs = zip(keys, source.keys or [None] * len(keys), strict=True)
    joined = [f"group {key}" if key else own for key, own in pairs]
    return replace(source, keys=joined, uncut=joined, keys_given=True)
