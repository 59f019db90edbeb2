"""TSP50 as a tree: extend a route by one of the eight nearest cities, into the shortest tour."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import joblib
import numpy as np
from scipy.spatial.distance import cdist

from .forest_judge import Features, Forest, JudgedProblem
from .optimal_tour import optimal_tour

CITIES, CANDIDATES, OPEN_CITIES = 50, 8, 8
Route = tuple[int, ...]


def instance(rng: np.random.Generator, folder: Path | None = None) -> tuple[np.ndarray, list[int]]:
    """Cities drawn evenly from the unit square, and their optimal tour, which `folder` keeps."""
    points = rng.random((CITIES, 2))
    return points, joblib.Memory(folder, verbose=0).cache(optimal_tour)(cdist(points, points))


class Tour(JudgedProblem):
    """A search is given the optimal tour but for its last `open_cities`, and must complete it."""

    def __init__(
        self,
        points: np.ndarray,
        optimal: Sequence[int],
        forest: Forest | None = None,
        open_cities: int = OPEN_CITIES,
    ) -> None:
        super().__init__(forest)
        self.points, self.distances = points, cdist(points, points)
        self.optimal, self.root = tuple(optimal), tuple(optimal[:-open_cities])
        self._features = cache(self._look)

    def nearest(self, route: Route) -> list[int]:
        """The cities still to visit, from the nearest to the furthest."""
        visited = set(route)
        return [c for c in np.argsort(self.distances[route[-1]]).tolist() if c not in visited]

    def children(self, route: Route) -> list[Route]:
        # By number, so that a tie between scores does not fall to the nearest city.
        return [(*route, city) for city in sorted(self.nearest(route)[:CANDIDATES])]

    def length(self, route: Route) -> float:
        return float(self.distances[route, np.roll(route, 1)].sum())

    def verify(self, route: Route) -> bool:
        complete = sorted(route) == sorted(self.optimal)
        return complete and self.length(route) <= self.length(self.optimal) + 1e-9

    def solvable(self, route: Route) -> bool:
        """Random points have one optimal tour, and the root fixes its direction."""
        if route != self.optimal[: len(route)]:
            return False
        return len(route) == len(self.optimal) or any(map(self.solvable, self.children(route)))

    def reference_frontiers(self) -> Iterator[tuple[list[Route], bool]]:
        """Each full frontier along the optimal tour, with the tour's next city first, and whether
        that is the nearest. The first step is left out, because both directions are right."""
        for step in range(2, len(self.optimal) - CANDIDATES + 1):
            route, right = self.optimal[:step], self.optimal[step]
            nearest = self.nearest(route)
            rivals = [city for city in nearest if city != right][: CANDIDATES - 1]
            yield [(*route, city) for city in (right, *rivals)], nearest[0] == right

    def features(self, route: Route) -> Features:
        return self._features(route)

    def _look(self, route: Route) -> Features:
        """The step and its surroundings. It cannot see what a step costs many cities later."""
        (previous, here, city), left = route[-3:], self.nearest(route[:-1])
        step, others = self.distances[here, city], [c for c in left if c != city]
        onward = np.sort(self.distances[city, [*others, route[0]]])
        heading, move = np.diff(self.points[[previous, here, city]], axis=0)
        centre = self.points[left].mean(axis=0)
        return (
            step,
            left.index(city),
            step - self.distances[here, left[0]],
            onward[0],
            onward[:3].mean(),
            heading @ move / (self.distances[previous, here] * step),
            np.hypot(*self.points[city] - centre) - np.hypot(*self.points[here] - centre),
            self.distances[city, route[0]] - self.distances[here, route[0]],
            len(left),
        )


def _examples(tours: int, folder: Path | None) -> Iterator[tuple[Features, bool]]:
    for index in range(tours):
        problem = Tour(*instance(np.random.default_rng([50, 1, index]), folder))
        for step in range(2, len(problem.optimal) - 1):
            for route in problem.children(problem.optimal[:step]):
                yield problem.features(route), route[-1] == problem.optimal[step]


@cache
def trained_forest(folder: Path | None = None, tours: int = 40) -> Forest:
    return Forest(_examples(tours, folder))
