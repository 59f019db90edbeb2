"""Decides which examples go to each split that a data set lacks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit import wording
from hwnas.data.audit.leaks import Relations
from hwnas.data.dataset import Examples
from hwnas.data.findings import Finding
from hwnas.data.splitting.carving import Carver, Parts
from hwnas.data.splitting.groups import dissolved
from hwnas.data.splitting.remembered import Role, placed_again
from hwnas.support.errors import HwnasError, require
from hwnas.support.wording import counted


@dataclass
class Divider:
    """Keeps related examples in one split, as far as `data.grouping` asks and the data allows.

    Attributes:
        relations: They stop keeping subjects apart if the test split cannot have its own.
        findings: What it has to tell the user about the division.
    """

    carver: Carver
    relations: Relations
    grouping: str
    findings: list[Finding] = field(default_factory=list)

    def afresh(self, train: Examples, classes: int, may_cut: bool) -> Parts:
        """Carves around subjects, or else around groups. If it `may_cut` groups, it does so only
        where no split could otherwise hold two of the `classes`."""
        rest, relations, parts = self._grouped(train), self.relations, Parts()
        if relations.subjects and self._keeps_subjects:
            joined = relations.subject_groups(len(rest))
            parts, rest = self.carver.by_subjects(rest, relations.subjects, joined)
            if "test" in self.carver.missing and not parts:
                self.relations = replace(relations, keeps_subjects=False)
                rest = self._grouped(train)
        carver = replace(self.carver, missing=[s for s in self.carver.missing if s not in parts])
        return parts | (carver.by_groups(rest) or self._cut(rest, carver, classes, may_cut))

    def as_before(self, given: Parts, roles: Mapping[str, NDArray[np.int64]]) -> Parts:
        """Places the `given` examples by the `roles` that they had in an earlier run."""
        train, missing = self._grouped(given["train"]), self.carver.missing
        if self._keeps_subjects:
            # A subject that the earlier run had in several splits cannot be whole any more.
            splits = np.where(roles["train"] == Role.SEARCHED, Role.VALIDATION, roles["train"])
            whole = self.relations.without_spread(np.where(splits == Role.NEW, -1, splits))
            train = replace(train, groups=whole.subject_groups(len(splits)))
        shares = {name: self.carver.share(name) for name in missing}
        parts = placed_again(given | {"train": train}, roles, shares, self.carver.seed)
        counts = np.bincount(np.concatenate([*roles.values()]), minlength=len(Role)).tolist()
        left_out = sum(counts) - sum(map(len, parts.values()))
        self.findings.append(wording.about_earlier(counts[Role.TEST], counts[Role.NEW], left_out))
        return parts

    @property
    def _keeps_subjects(self) -> bool:
        return self.relations.has_subjects and self.grouping == "auto"

    def _grouped(self, train: Examples) -> Examples:
        if self.grouping == "report":
            return train
        return replace(train, groups=self.relations.groups(len(train)))

    def _cut(self, train: Examples, carver: Carver, classes: int, may_cut: bool) -> Parts:
        least, groups = 1 + len(carver.missing), train.group_count
        where, each = (f" in {classes} classes", "a class")
        if train.targets is not None:
            where, each = "", "the data"
        cause = (
            f"{counted(groups, 'group')}{where} {'is' if groups == 1 else 'are'} too few to carve "
            f"{' and '.join(carver.missing)} from: {each} needs {least}."
        )
        require(may_cut, f"data.group: {cause} Add data, or supply the splits.")
        text = f"{cause} So groups were cut. Add other objects or scenes."
        self.findings.append(Finding("groups_cut", groups, text))
        loose = carver.by_groups(dissolved(train, least))
        if not (parts := loose or carver.by_groups(replace(train, groups=None))):
            raise HwnasError(f"Too few examples are labelled to give each of {least} splits some.")
        return parts
