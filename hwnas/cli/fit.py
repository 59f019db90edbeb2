"""`hwnas fit`: wires the parts that a config names into one loop, and runs it."""

import gc
import os
import secrets
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import yaml

from hwnas import __version__
from hwnas.config.parser import FitConfig
from hwnas.conformal import Normalized
from hwnas.data.foreign import load_dataset
from hwnas.proposers.acquisition import BoundSeeker
from hwnas.proposers.problem import Problem
from hwnas.runs.folder import CONFIG, version_that_began
from hwnas.runs.summary import Summary, summary_rows
from hwnas.search.budget import Budget
from hwnas.search.loop import Loop, Storage
from hwnas.spaces import NetworkSpace, Table
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import write_atomically
from hwnas.tracking.terminal import Terminal
from hwnas.tracking.weights_and_biases import WandbTracker
from hwnas.training.cache import Cache
from hwnas.training.proxy import ProxyEvaluator
from hwnas.trials.evaluator import Evaluator

MAY_CHANGE_ON_RESUME = (
    "max_proposals", "max_evaluations", "max_failures", "run_dir", "cache_dir", "cache_max_mb",
    "executor", "wandb", "train",
)  # fmt: skip
_NO_WIDTH = (
    "{} follows the bound of {}, and is random without one. The paper's method has "
    "--filter=Normalized --filter.refit_period=1."
)


def main(arguments: Sequence[str]) -> None:
    gc.freeze()  # the collection after each training then skips the libraries' objects
    search(arguments)


def search(arguments: Sequence[str]) -> Summary:
    require(arguments, "Name a config, as in: hwnas fit --config quickstart")
    cli = FitConfig(arguments)
    folder = _run_folder(cli.config.run_dir)
    if (version := version_that_began(folder)) != __version__:
        cli = FitConfig(arguments, version)  # so that the same command still resumes it
    config = cli.config
    budget = Budget(config.max_proposals, config.max_evaluations, config.max_failures)
    proposer, filter, gate, executor = map(cli.build, ("proposer", "filter", "gate", "executor"))
    gate.start(filter, 0, proposer.default_warmup)  # refuses a bad warm-up before any download
    cli.build("train")
    config.run_dir = str(folder.absolute())
    resolved, terminal = cli.dump(), Terminal(budget)
    problem, evaluator, fingerprint = build_problem(cli, terminal.notice)
    settings = {key: value for key, value in resolved.items() if key not in MAY_CHANGE_ON_RESUME}
    storage = Storage(folder, settings, fingerprint)
    loop = Loop(problem, proposer, filter, gate, config.seed_everything, storage)
    again = f"hwnas fit --config {shlex.quote(str(folder / CONFIG))}"
    try:
        with closing(loop), closing(executor):
            executor.start(evaluator)
            if "workers" in resolved["executor"].get("init_args", {}):
                resolved["executor"]["init_args"]["workers"] = executor.workers
            write_atomically(folder / CONFIG, yaml.safe_dump(resolved, sort_keys=False))
            terminal.notice(f"Run folder: {folder}")
            if isinstance(proposer, BoundSeeker) and not isinstance(filter, Normalized):
                terminal.notice(_NO_WIDTH.format(type(proposer).__name__, type(filter).__name__))
            loop.open(terminal, WandbTracker(cli.build("wandb"), folder, resolved, terminal.notice))
            loop.run(executor, budget)
    except BaseException as error:
        error.add_note(f"To resume: {again}")
        raise
    summary = loop.summary()
    terminal.notice(f"\nThe search ended: {summary.stopped}.")
    for title, text in summary_rows(summary, loop.history.header):
        terminal.notice(f"  {title:<16}{text}")
    require(summary.best, _why_nothing_was_found(loop))
    if isinstance(problem.space, NetworkSpace):
        terminal.notice("These accuracies are from short trainings, which only rank candidates.")
    terminal.notice(f"\nNext:\n  See the run:    hwnas report {shlex.quote(str(folder))}")
    if isinstance(problem.space, NetworkSpace):
        terminal.notice(f"  Train the best: hwnas train {shlex.quote(str(folder))}")
    if budget.reached(len(loop.trials), loop.spent):
        more = (f" --{k}={2 * v}" for k, v in vars(budget).items() if v and k != "max_failures")
        terminal.notice(f"  Search longer:  {again}{''.join(more)}")
    return summary


def _run_folder(run_dir: str | None) -> Path:
    if "WANDB_SWEEP_ID" in os.environ and (member := os.environ.get("WANDB_RUN_ID")):
        parent = Path(run_dir or f"runs/{os.environ['WANDB_SWEEP_ID']}").expanduser()
        return parent if parent.name == member else parent / member
    new = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    return Path(run_dir or new).expanduser()


def build_problem(cli: FitConfig, say: Callable[[str], None]) -> tuple[Problem, Evaluator, str]:
    """The problem, what evaluates its candidates, and a fingerprint of the data."""
    config, space, objective = cli.config, cli.build("space"), cli.build("objective")
    if isinstance(space, Table):
        return Problem(space, objective, config.limits), space.evaluator(), space.fingerprint()
    if not isinstance(space, NetworkSpace):
        raise HwnasError(
            f"hwnas cannot train members of {type(space).__name__}. Search it with hwnas.Search "
            "and your own training function."
        )
    target, proxy, augmentation, model = map(
        cli.build, ("target", "proxy", "augmentation", "model")
    )
    trainer, recipe = cli.trainer_and_recipe(model)
    cache = Cache(config.cache_dir, config.cache_max_mb) if config.cache_dir else None
    dataset = load_dataset(cli.build("data"))
    for note in dataset.notes:
        say(note)
    space = space.for_task(dataset.task, dataset.resizable)
    problem = Problem(space, objective, config.limits, target, dataset.task)
    evaluator = ProxyEvaluator(dataset, proxy, augmentation, model, trainer, cache, recipe)
    return problem, evaluator, evaluator.dataset.fingerprint()


def _why_nothing_was_found(loop: Loop) -> str:
    failures = [trial.failure for trial in loop.trials if trial.status == "failed"]
    if failures:
        return f"No architecture was evaluated. The last failure: {failures[-1]}"
    return (
        "No complete architecture within the limits was evaluated. Raise the budget, or use "
        "--proposer=Guided, which proposes only what fits."
    )
