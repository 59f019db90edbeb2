"""The arguments that repeat the searches of 0.2.0, against values taken from that release."""

import pytest
from sklearn.svm import SVR

from hwnas import Gate, Search
from hwnas.conformal import ACI, MLP, AgACI, Mondrian, Normalized, Split, SplitRecal
from hwnas.proposers import MCTS, Acquisition, Random
from hwnas.spaces import Table

EARLIER = {"standardize": False, "keep_steps": False, "unvisited": 0.0}
SMALL = MLP(hidden=16, epochs=40)
SEARCHES = {
    "split": lambda: (Random(), Split(0.2, SVR())),
    "recalibrated": lambda: (Random(), SplitRecal(0.2, 3, SMALL)),
    "aci": lambda: (Random(), ACI(0.2)),
    "agaci": lambda: (Random(), AgACI(0.2, surrogate=SMALL)),
    "mondrian": lambda: (Random(), Mondrian(0.2, surrogate=SMALL)),
    "acquisition": lambda: (Acquisition(8), Normalized(0.2, 0.05, 1, SMALL)),
    "mcts": lambda: (MCTS(20), Normalized(0.2, 0.05, 4, SMALL)),
}


def last_trial(name, table_csv, arguments):
    proposer, filter = SEARCHES[name]()
    for part in (proposer, filter):
        vars(part).update({key: value for key, value in arguments.items() if hasattr(part, key)})
    parts = {"proposer": proposer, "filter": filter, "gate": Gate(warmup=12)}
    search = Search(Table(str(table_csv)), **parts, max_proposals=30)
    search.run()
    return "".join(search.trials[-1].knobs.values()), search.trials[-1].bound


@pytest.mark.parametrize(
    ("name", "knobs", "bound"),
    [
        ("split", "3322", 0.8357015765591509),
        ("recalibrated", "3322", 0.8856850380419222),
        ("aci", "3322", 0.6197163709483828),
        ("agaci", "3322", 0.7062109770987194),
        ("mondrian", "3322", 0.81608949129322),
        ("acquisition", "1030", 1.6093861194524282),
        ("mcts", "1321", 1.1715019455645455),
    ],
)
def test_a_search_ends_as_it_did(name, knobs, bound, table_csv):
    earlier = knobs, pytest.approx(bound, rel=1e-7)  # other processors round sums otherwise
    assert last_trial(name, table_csv, EARLIER) == earlier
    assert last_trial(name, table_csv, {}) != earlier
