"""The search tree and the selection rules that `MCTS` and the frontier controllers share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

State = TypeVar("State")


@dataclass(eq=False)
class Node(Generic[State]):
    state: State
    parent: "Node[State] | None" = None
    prior: float = 1.0
    score: float = 0.0  # the mean of the scorer's observations, where there is a scorer
    agreement: float = 0.0  # the share of those observations in which it led its siblings
    closed: bool = False  # pruned, or with nothing left to try beneath it
    visits: int = 0
    total: float = 0.0
    children: "list[Node[State]]" = field(default_factory=list)
    cost: float | None = None  # a best-first controller's, kept because it never changes

    @property
    def value(self) -> float:
        """The mean of the values backed up. Zero before the first, as in AlphaZero."""
        return self.total / self.visits if self.visits else 0.0

    @property
    def open_children(self) -> "list[Node[State]]":
        return [child for child in self.children if not child.closed]

    def lineage(self) -> "Iterator[Node[State]]":
        """This node, then its ancestors."""
        node: Node[State] | None = self
        while node:
            yield node
            node = node.parent

    def back_up(self, value: float) -> None:
        for node in self.lineage():
            node.visits += 1
            node.total += value


def puct(children: list[Node[State]], exploration: float) -> Node[State]:
    """Eq. 15. The first of equals wins."""
    pull = exploration * math.sqrt(sum(child.visits for child in children) + 1)
    return max(children, key=lambda child: child.value + pull * child.prior / (1 + child.visits))


def uct(children: list[Node[State]], exploration: float) -> Node[State]:
    """Kocsis and Szepesvári's rule, for children that have each been valued at least once."""
    pull = exploration * math.sqrt(math.log(sum(child.visits for child in children)))
    return max(children, key=lambda child: child.value + pull / math.sqrt(child.visits))
