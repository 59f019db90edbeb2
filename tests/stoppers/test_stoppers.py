"""What each stopper decides, and what that loses."""

import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.conformal import Query
from hwnas.conformal.ledger import Ledger
from hwnas.runs.events import Rung
from hwnas.search.racing import Racing
from hwnas.stoppers import Halving, Race
from hwnas.stoppers.forecast import Forecaster, Partial
from hwnas.trials.course import Course

NOTHING = Query(np.zeros(1))


def raced(stopper, curves, tau=None, seed=0):
    """For each curve, whose last value is its result, the rulings on it."""
    racing, rulings = Racing(stopper, tau, seed), []
    for number, (*early, final) in enumerate(curves):
        racing.enter(number, NOTHING)
        rulings.append([])
        for index, value in enumerate(early):
            rung = Rung(number, 3**index, value, value)
            racing.note(rung, ruling := racing.rule(rung))
            rulings[-1].append(ruling)
            if ruling.stop:
                final = None
                break
        racing.learn(number, final, final)
    return rulings


def stops(rulings):
    return np.array([own[-1].stop for own in rulings])


def noisy_curves(count, seed, noises=(0.8, 0.4)):
    rng = np.random.default_rng(seed)
    finals = rng.normal(size=(count, 1))
    return np.hstack([finals + rng.normal(size=(count, len(noises))) * noises, finals])


def test_halving_by_hand():
    # One goes on of the first five, and two from the sixth on. An equal is not behind.
    values = [0.5, 0.4, 0.6, 0.55, 0.6, 0.59, 0.7, 0.65, 0.1]
    stopped = stops(raced(Halving(3), [(value, value) for value in values]))
    assert stopped.tolist() == [False, True, False, True, False, True, False, False, True]


@pytest.mark.parametrize("delta", [0.1, 0.3])
def test_race_keeps_to_delta_over_all_rungs_and_stops_most_of_the_rest(delta):
    curves = [noisy_curves(150, seed) for seed in range(3)]
    stopped = np.concatenate([stops(raced(Race(delta), c, 0.6, n)) for n, c in enumerate(curves)])
    good = np.concatenate(curves)[:, -1] >= 0.6
    assert 0 < stopped[good].mean() <= delta
    assert stopped[~good].mean() > 0.6


def test_the_ledger_holds_where_the_best_have_begun_to_start_slowly():
    curves, race = noisy_curves(260, 0, noises=[0.1]), Race(0.1, audit_rate=0.25)
    curves[60::4] = [-3.0, 3.0] + 0.01 * curves[60::4]
    rulings = raced(race, curves, tau=1.0)
    audited_finds = sum(own[0].audited for own, c in zip(rulings, curves, strict=True) if c[1] >= 1)
    assert race.ledger.lost == 3 * audited_finds > 0
    assert race.ledger.lost <= race.ledger.allowance + 3
    assert not stops(rulings)[200::4].any()


def test_nothing_is_stopped_while_the_ledger_is_overdrawn():
    racing = Racing(race := Race(audit_rate=1e-9), 0.5, 0)
    for number, value in enumerate(np.linspace(0, 1, 20)):
        racing.enter(number, NOTHING)
        racing.note(rung := Rung(number, 1, value, value), racing.rule(rung))
        racing.learn(number, value, value)
    racing.enter(20, NOTHING)
    assert racing.rule(poor := Rung(20, 1, 0.0, 0.0)).stop
    race.ledger.lost = race.ledger.allowance + 1
    assert not racing.rule(poor).stop


def test_one_coin_decides_a_candidates_audit_and_the_warm_up_stops_nothing():
    rulings = raced(Race(warmup=8, audit_rate=0.3), noisy_curves(150, 1), tau=1.0)
    assert all(ruling.bound is None for own in rulings[:8] for ruling in own)
    assert all(own[0].bound is not None for own in rulings[8:])
    hopeless = [own for own in rulings if any(r.stop or r.audited for r in own)]
    audited = [own for own in hopeless if any(r.audited for r in own)]
    assert not stops(audited).any()
    assert len(audited) / len(hopeless) == pytest.approx(0.3, abs=0.1)


def test_tau_follows_the_third_best_result():
    rulings = raced(Halving(1.001), [(i, final) for i, final in enumerate([3, 9, 5, 1, 7, 8, 0])])
    assert [own[0].tau for own in rulings] == [None, None, None, 3, 3, 5, 7]


def test_the_margin_by_hand():
    # The prior's chances are 0.0043, 0.0259, 0.1402 and 0.5, and their sum is 0.6704.
    shortfalls = np.array([0.0, 1, 2, 3])
    assert Ledger(0.1).margin(shortfalls, observations=5) == 1  # it plans 0.0335 > 0.0302
    assert Ledger(0.08).margin(shortfalls, observations=5) == 2  # 0.0268
    assert Ledger(0.01).margin(shortfalls, observations=5) == 3  # 0.0034


def test_the_forecast_learns_which_kind_starts_slowly():
    rng, forecaster = np.random.default_rng(0), Forecaster()
    for slow in np.arange(40) % 2:
        early = rng.uniform(0.3, 0.6)
        forecaster.add(Partial(Query(np.array([slow])), [early]), early + 0.1 + 0.2 * slow)
    model = forecaster.after(1)
    means, _ = model.predict([Partial(Query(np.array([slow])), [0.45]) for slow in (0, 1)])
    assert model.warp.values(means) == pytest.approx([0.55, 0.75], abs=0.02)


@pytest.mark.parametrize("value", [0.0, 0.5, -1e6])
def test_equal_scores_break_nothing(value):
    assert not stops(raced(Race(), [(value, value, value)] * 12, tau=value)).any()


def test_what_a_course_costs():
    assert Course.of_training(27).pauses == tuple(range(3, 14))
    assert [Course.of_training(epochs).pauses for epochs in (1, 2, 4)] == [(), (1,), (1, 2)]
    assert [Course((1, 2), 8).cost([1, 2], stopped) for stopped in (True, False)] == [0.25, 1]
    apart = Course((12,), 200, apart=True)
    assert [apart.cost([12], stopped) for stopped in (True, False)] == [0.06, 1.06]
    assert Course((12,)).cost([12], stopped=True) == 1


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [(Race, "delta", 1), (Race, "top_k", 0), (Race, "warmup", 2), (Race, "audit_rate", 0), (Halving, "factor", 1)],
)  # fmt: skip
def test_a_bad_argument_is_named(kind, key, value):
    with pytest.raises(HwnasError, match=f"stopper.{key}"):
        kind(**{key: value})
