import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.samplers import BruteForceSampler, GridSampler, NSGAIISampler, RandomSampler, TPESampler

from hwnas import Gate
from hwnas.integrations.optuna import optimize

SPACE = {"lr": FloatDistribution(1e-4, 1, log=True), "act": CategoricalDistribution(["a", "b"])}


def loss(trial):
    return abs(np.log10(trial.params["lr"]) + 2) + (trial.params["act"] == "b")


@pytest.mark.parametrize("sampler", [RandomSampler, TPESampler, NSGAIISampler])
def test_a_study_skips_bad_trials_and_keeps_good_ones(sampler):
    study, calls = optuna.create_study(sampler=sampler(seed=0)), []
    optimize(study, lambda t: calls.append(t) or loss(t), SPACE, 120, gate=Gate(tau=0.7))
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    assert len(calls) == 120 - len(pruned) < 110
    assert sum(loss(t) <= 0.7 for t in pruned) <= 0.1 * sum(loss(t) <= 0.7 for t in study.trials)


def test_a_second_call_starts_from_the_studys_trials():
    study = optuna.create_study(direction="maximize", sampler=RandomSampler(seed=0))
    for count in (20, 1):
        optimize(study, lambda trial: -loss(trial), SPACE, count)
    assert "hwnas_bound" in study.trials[-1].user_attrs


GRID = {"lr": [1e-4, 1e-3, 1e-2, 1e-1], "act": ["a", "b"]}


@pytest.mark.parametrize("sampler", [lambda: GridSampler(GRID), BruteForceSampler])
@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_a_sampler_that_runs_out_ends_the_study(sampler):
    study = optuna.create_study(sampler=sampler())
    space = {name: CategoricalDistribution(values) for name, values in GRID.items()}
    optimize(study, loss, space, 50, gate=Gate(warmup=5))
    assert len(study.trials) == len({(*trial.params.values(),) for trial in study.trials}) == 8


def test_an_objective_can_stop_the_study_and_its_error_fails_its_trial():
    def objective(trial):
        if trial.number == 3:
            trial.study.stop()
        return 1 / (trial.number - 4)

    optimize(study := optuna.create_study(), objective, SPACE, 50)
    assert len(study.trials) == 4
    with pytest.raises(ZeroDivisionError):
        optimize(study, objective, SPACE, 50)
    assert study.trials[-1].state == optuna.trial.TrialState.FAIL
