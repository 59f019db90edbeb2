"""Holds a stored history against the problem that is to go on with it.

Functions and files can change under the same name, so they are judged by what they now give.
"""

from pathlib import Path

from hwnas.conformal import Bound
from hwnas.proposers.problem import Problem
from hwnas.runs import upgrades
from hwnas.runs.folder import ChangedError
from hwnas.runs.journal import History
from hwnas.search.gate import Verdict
from hwnas.trials.limits import is_close, same_costs
from hwnas.trials.trial import Trial, cost_text, results

MOST_PRICED = 12  # a target may run a compiler for each


def require_same_problem(problem: Problem, history: History, folder: Path) -> None:
    trials = history.trials
    may_be_repriced = problem.target and upgrades.legacy(history.header).may_differ
    distinct = list({trial.description: trial for trial in trials}.values())
    if problem.target:
        distinct = distinct[:: 1 + len(distinct) // MOST_PRICED] + results(trials)[:1]
    for trial in distinct:
        name = f"Trial {trial.number} of the run in {folder}"
        try:
            architecture = problem.candidate(trial.knobs).architecture
            costs = problem.exact_costs(trial.knobs)
        except (KeyError, ValueError, TypeError) as error:
            raise ChangedError(f"{name} is not in this space.") from error
        if trial.architecture not in (architecture, None):
            raise ChangedError(
                f"{name} was {trial.description}, but the space now builds {architecture}."
            )
        # Costs that are measured differ from one call to the next, and prove nothing.
        differ = not (may_be_repriced or same_costs(costs, trial.costs))
        if differ and costs == problem.exact_costs(trial.knobs, False):
            raise ChangedError(
                f"{name} had the costs {cost_text(trial.costs) or 'none'}, but now has "
                f"{cost_text(costs) or 'none'}: the cost function, the target or its latency "
                "model has changed."
            )
    for trial in trials:
        if trial.accuracy is not None and trial.reward is not None:
            reward = problem.objective.reward(trial.accuracy, trial.costs)
            if not is_close(reward, trial.reward):
                raise ChangedError(
                    f"Trial {trial.number} of the run in {folder} had the reward "
                    f"{trial.reward:.6g}, but the objective now gives {reward:.6g}."
                )


def stored_verdict(problem: Problem, trial: Trial) -> Verdict | None:
    if trial.status == "infeasible":
        return None
    query, bound = problem.query(trial.knobs), None
    if trial.bound is not None and trial.prediction is not None and trial.scale is not None:
        bound = Bound(query, trial.bound, trial.prediction, trial.tau, trial.scale)
    return Verdict(query, bound, trial.probability, trial.audited, trial.status == "pruned")
