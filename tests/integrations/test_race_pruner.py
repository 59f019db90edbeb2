import copy
import math

import optuna
import pytest

from hwnas import HwnasError
from hwnas.integrations.optuna import RacePruner
from tests.helpers import KNOBS, landscape
from tests.stoppers.curves import EPOCHS, score

PRUNED = optuna.trial.TrialState.PRUNED


def objective(sign=1):
    def train(trial):
        knobs = {name: trial.suggest_int(name, 0, 3) for name in KNOBS}
        if knobs["a"]:
            trial.suggest_float("only sometimes", 1e-4, 1, log=True)
        for epoch in range(EPOCHS):
            trial.report(value := sign * score(knobs, epoch + 1), epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    return train


def study_with(pruner, direction="maximize"):
    sampler = optuna.samplers.RandomSampler(0)
    return optuna.create_study(direction=direction, pruner=pruner, sampler=sampler)


def pruned(study):
    return [trial.state == PRUNED for trial in study.trials]


def test_it_prunes_poor_trials_alike_in_both_directions():
    up, down = study_with(RacePruner(0.1, 0.8)), study_with(RacePruner(0.1, -0.8), "minimize")
    up.optimize(objective(), 40)
    down.optimize(objective(-1), 40)
    assert pruned(up) == pruned(down)
    assert sum(pruned(up)) > 15
    assert all(landscape(trial.params) < 0.83 for trial in up.trials if trial.state == PRUNED)


def test_a_new_pruner_catches_up_with_the_study_and_an_old_one_serves_another():
    whole = study_with(pruner := RacePruner(0.2))
    whole.optimize(objective(), 30)
    parts = study_with(pruner)
    for _ in range(3):
        parts.optimize(objective(), 10)
        parts.pruner = copy.deepcopy(parts.pruner)
    assert pruned(parts) == pruned(whole)
    assert any(pruned(whole))


def test_threads_share_it():
    (study := study_with(RacePruner())).optimize(objective(), 30, n_jobs=3)
    assert any(pruned(study))
    assert study.best_value == landscape(study.best_params)


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_diverged_trial_is_pruned_and_a_silent_one_is_not(direction, value):
    trial = study_with(RacePruner(), direction).ask()
    assert not trial.should_prune()
    trial.report(value, 0)
    assert trial.should_prune()
    with pytest.raises(HwnasError, match="delta"):
        RacePruner(0)
