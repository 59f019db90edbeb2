"""Blocksworld as a tree: restack blocks with one hand, in at most two actions over the fewest."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise, product

import numpy as np

from .forest_judge import Features, Forest, JudgedProblem

TABLE, HAND = -1, -2
SIZES, SLACK = (5, 6), 2
World = tuple[int, ...]  # what each block rests on
Plan = tuple[World, ...]  # the worlds passed through, from the start


@cache
def successors(world: World) -> list[World]:
    """Pick up or unstack a clear block, or else put down or stack the one in the hand."""
    clear = [b for b, support in enumerate(world) if b not in world and support != HAND]
    if HAND in world:
        changes = [(world.index(HAND), support) for support in (TABLE, *clear)]
    else:
        changes = [(block, HAND) for block in clear]
    return [(*world[:block], support, *world[block + 1 :]) for block, support in changes]


def distances_to(goal: World) -> dict[World, int]:
    """The fewest actions from each world. Every action can be undone, so it starts at the goal."""
    distances, queue = {goal: 0}, [goal]
    for world in queue:
        for successor in successors(world):
            if successor not in distances:
                distances[successor] = distances[world] + 1
                queue.append(successor)
    return distances


@cache
def worlds(blocks: int) -> list[World]:
    """Every arrangement with an empty hand."""
    return sorted(world for world in distances_to((TABLE,) * blocks) if HAND not in world)


class Blocksworld(JudgedProblem):
    """A plan never returns to a world, and ends at the goal or at its limit of actions."""

    def __init__(self, start: World, goal: World, forest: Forest | None = None) -> None:
        super().__init__(forest)
        self.root, self.goal = (start,), goal
        self.distances = distances_to(goal)
        self.limit = self.distances[start] + SLACK
        self._features = cache(self._look)

    def children(self, plan: Plan) -> list[Plan]:
        if plan[-1] == self.goal or len(plan) > self.limit:
            return []
        return [(*plan, world) for world in successors(plan[-1]) if world not in plan]

    def verify(self, plan: Plan) -> bool:
        return (
            (plan[:1], plan[-1]) == (self.root, self.goal)
            and len(plan) - 1 <= self.limit
            and all(after in successors(before) for before, after in pairwise(plan))
        )

    def solvable(self, plan: Plan) -> bool:
        if len(plan) - 1 + self.distances[plan[-1]] > self.limit:
            return False
        return plan[-1] == self.goal or any(map(self.solvable, self.children(plan)))

    def features(self, plan: Plan) -> Features:
        return self._features(plan[-2], plan[-1], self.limit + 1 - len(plan))

    def _look(self, before: World, world: World, actions_left: int) -> Features:
        """It counts the goal's facts and looks at the block that moved. It cannot see that a block
        in its place must move again because of one beneath it."""
        [block] = [b for b in range(len(world)) if before[b] != world[b]]
        lifted = world[block] == HAND
        support, wanted = (before if lifted else world)[block], self.goal[block]
        misplaced = sum(a != b for a, b in zip(world, self.goal, strict=True))
        return (
            lifted,
            support == wanted,
            support == TABLE,
            wanted == TABLE or wanted not in world,
            misplaced,
            actions_left,
            actions_left - 2 * misplaced,
        )


def draw(rng: np.random.Generator, forest: Forest | None = None) -> Blocksworld:
    """The start and the goal are two different arrangements, each as likely as any other."""
    choices = worlds(int(rng.choice(SIZES)))
    start, goal = rng.choice(len(choices), 2, replace=False)
    return Blocksworld(choices[start], choices[goal], forest)


def _examples(tasks: int, walks: int) -> Iterator[tuple[Features, bool]]:
    """The frontiers of walks that mostly keep a solution within reach."""
    rng = np.random.default_rng(1)
    for problem, _ in product([draw(rng) for _ in range(tasks)], range(walks)):
        plan = problem.root
        while children := problem.children(plan):
            labels = [*map(problem.solvable, children)]
            yield from zip(map(problem.features, children), labels, strict=True)
            good = [child for child, label in zip(children, labels, strict=True) if label]
            options = good if good and rng.random() < 0.9 else children
            plan = options[rng.integers(len(options))]


@cache
def trained_forest(tasks: int = 40) -> Forest:
    return Forest(_examples(tasks, walks=5))
