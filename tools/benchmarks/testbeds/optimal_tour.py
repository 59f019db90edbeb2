"""The exact shortest tour, by integer programming with subtour cuts (Dantzig et al., 1954)."""

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, depth_first_order

TOLERANCE = 1e-6


def optimal_tour(distances: np.ndarray) -> list[int]:
    """The cities in order from city 0, for a symmetric matrix of at least three."""
    program = _Program(distances)
    everything = np.ones(len(program.lengths), dtype=bool)
    relaxed = program.solve(everything, integral=False)
    # A tour is longer than the relaxation by at least any of its edges' reduced cost. So the best
    # tour on the edges that cost at most `slack` is the best of all, if it is within `slack` too.
    slack = 0.01 * relaxed.fun + TOLERANCE
    while True:
        edges = relaxed.lower.marginals <= slack + TOLERANCE
        best = program.solve(edges, integral=True)
        if best is not None and best.fun - relaxed.fun <= slack:
            return depth_first_order(program.graph(edges, best.x), 0, directed=False)[0].tolist()
        slack = 2 * slack if best is None else best.fun - relaxed.fun + TOLERANCE


class _Program:
    """Two edges meet at each city, and each set in `cuts` holds fewer edges than cities."""

    def __init__(self, distances: np.ndarray) -> None:
        self.cities = len(distances)
        self.ends = np.array(np.triu_indices(self.cities, 1))
        self.lengths = distances[*self.ends]
        self.cuts = np.zeros((0, self.cities), dtype=bool)

    def graph(self, edges: np.ndarray, weights: np.ndarray) -> csr_array:
        a, b = self.ends[:, edges][:, weights > TOLERANCE]
        return coo_array((np.ones(len(a)), (a, b)), (self.cities, self.cities)).tocsr()

    def solve(self, edges: np.ndarray, integral: bool):
        """Adds cuts until the solution on `edges` is connected. None if there is no solution."""
        a, b = self.ends[:, edges]
        alone = np.eye(self.cities, dtype=bool)
        while True:
            result = linprog(
                self.lengths[edges],
                csr_array(self.cuts[:, a] & self.cuts[:, b], dtype=float),
                self.cuts.sum(axis=1) - 1,
                csr_array(alone[:, a] | alone[:, b], dtype=float),
                np.full(self.cities, 2),
                bounds=(0, 1),
                integrality=int(integral),
                options={"mip_rel_gap": 0},
            )
            if result.status == 2:
                return None
            if not result.success:
                raise RuntimeError(result.message)
            count, parts = connected_components(self.graph(edges, result.x), directed=False)
            if count == 1:
                return result
            self.cuts = np.vstack([self.cuts, parts == np.arange(count)[:, None]])
