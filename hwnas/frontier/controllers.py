"""Which node to expand next. Each renders one agent's selection rule, and not the whole agent.

Scores are taken to lie between 0 and 1, and a prior falls with the square of a sibling's rank.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

from hwnas.frontier.tree import Node, puct, uct


class Controller(ABC):
    """A rule that selects the next node to expand. The built-in ones implement only an agent's
    selection rule, and not the whole agent. They expect scores from 0 to 1, and give each child a
    prior that falls with the square of its rank. A saved margin knows a controller by its
    `repr`."""

    @abstractmethod
    def select(self, root: Node[Any], last: Node[Any]) -> Node[Any]:
        """An open node that has not been expanded. `last` is the one that was selected before."""

    def update(self, node: Node[Any]) -> None:  # noqa: B027
        """Hears that a node's children have been scored and pruned, or that it has none."""


class _Diving(Controller):
    """Each iteration descends from the root, expands all the way to a leaf, and backs up."""

    def select(self, root: Node[Any], last: Node[Any]) -> Node[Any]:
        node = root if last.closed else last
        while node.children:
            node = self._choose(node.open_children)
        return node

    def update(self, node: Node[Any]) -> None:
        for child in node.children:
            child.visits, child.total = 1, self._value(child)
        if not node.open_children:
            node.back_up(max(map(self._value, node.children or [node])))

    @abstractmethod
    def _choose(self, children: list[Node[Any]]) -> Node[Any]: ...

    def _value(self, node: Node[Any]) -> float:
        return node.score


@dataclass(frozen=True)
class UCT(_Diving):
    """The mean value, plus a bonus for having been visited less than the siblings."""

    exploration: float = 1.4

    def _choose(self, children: list[Node[Any]]) -> Node[Any]:
        return uct(children, self.exploration)


@dataclass(frozen=True)
class PUCT(_Diving):
    """AlphaZero's rule, in which the bonus is weighted by the prior."""

    exploration: float = 1.4

    def _choose(self, children: list[Node[Any]]) -> Node[Any]:
        return puct(children, self.exploration)


@dataclass(frozen=True)
class LATS(UCT):
    """UCT on a blend of the score and self-consistency: how often a candidate led its siblings."""

    consistency_weight: float = 0.5

    def _value(self, node: Node[Any]) -> float:
        return node.score + self.consistency_weight * (node.agreement - node.score)


@dataclass(frozen=True)
class ToolTree(PUCT):
    """Prior-weighted selection with two thresholds of its own. A child scored below `before` is
    never expanded, and a node is dropped if, once expanded, no child of it reaches `after`."""

    before: float = 0.3
    after: float = 0.4

    def update(self, node: Node[Any]) -> None:
        hopeless = node.parent and all(child.score < self.after for child in node.children)
        for child in node.children:
            child.closed = bool(child.closed or hopeless or child.score < self.before)
        super().update(node)


class _Cheapest(Controller):
    """Expands the open node of least cost, wherever it is in the tree."""

    def select(self, root: Node[Any], last: Node[Any]) -> Node[Any]:
        return min(_fringe(root), key=self._known_cost)

    def _known_cost(self, node: Node[Any]) -> float:
        if node.cost is None:
            node.cost = self._cost(node)
        return node.cost

    @abstractmethod
    def _cost(self, node: Node[Any]) -> float: ...


def _fringe(node: Node[Any]) -> Iterator[Node[Any]]:
    if not node.children:
        yield node
    for child in node.open_children:
        yield from _fringe(child)


@dataclass(frozen=True)
class BestFirst(_Cheapest):
    """A*, as in ToolChain*: the weighted shortfalls from 1 on the way, plus the node's own."""

    path_weight: float = 0.1

    def _cost(self, node: Node[Any]) -> float:
        so_far = sum(1 - step.score for step in node.lineage() if step.parent and step is not node)
        return self.path_weight * so_far + 1 - node.score


@dataclass(frozen=True)
class Levin(_Cheapest):
    """Levin tree search: the least depth divided by the product of the priors on the way."""

    def _cost(self, node: Node[Any]) -> float:
        priors = [step.prior for step in node.lineage()]
        return len(priors) / max(prod(priors), 1e-300)
