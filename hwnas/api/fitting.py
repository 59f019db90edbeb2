"""`fit`: wires the parts that a config names into one loop, and runs it."""

import os
import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from hwnas import __version__
from hwnas.api.preparing import Preparation
from hwnas.config import Overrides
from hwnas.config.resolved import Config
from hwnas.data.foreign import as_image_data
from hwnas.proposers.problem import NothingFitsError, Problem
from hwnas.runs.events import Chosen, Header
from hwnas.runs.folder import CONFIG, Location, Storage, stored_header
from hwnas.runs.summary import Summary
from hwnas.search.budget import Budget, Stopwatch, seconds_in
from hwnas.search.loop import Loop
from hwnas.search.racing import require_rungs
from hwnas.support.errors import require
from hwnas.support.files import quoted, write_atomically
from hwnas.support.process import library_call
from hwnas.tracking.terminal import Terminal
from hwnas.tracking.weights_and_biases import WandbTracker
from hwnas.training.cache import Cache
from hwnas.training.proxy import ProxyEvaluator
from hwnas.trials.evaluator import Evaluator

NOT_OF_THE_SEARCH = (
    "max_proposals", "max_evaluations", "max_time", "max_failures", "run_dir", "cache_dir",
    "cache_max_mb", "executor", "wandb", "train", "sure",
)  # fmt: skip
CHECKPOINTS = "rung-checkpoints"


@library_call()
def fit(config: Location | None, overrides: Overrides = None) -> Summary:
    """Searches for an architecture, or resumes the search in `run_dir`.

    Args:
        config: A file, or a shipped config's name.
        overrides: Keys of the config, such as `filter.delta`, with values or objects.
    """
    stopwatch, resolved = Stopwatch(), Config(config, overrides)
    folder = _run_folder(resolved.values.run_dir)
    if (header := stored_header(folder)) and header.hwnas != __version__:
        resolved = Config(config, overrides, header)  # so that the same call still resumes it
    values = resolved.values
    counts = values.max_proposals, values.max_evaluations, values.max_failures
    budget = Budget(*counts, max_time=seconds_in(values.max_time))
    proposer, filter, gate, stopper, executor, wandb = map(
        resolved.build, ("proposer", "filter", "gate", "stopper", "executor", "wandb")
    )
    gate.start(filter, 0, proposer.default_warmup)  # refuses a bad warm-up before any download
    for later in ("train", "sure"):  # likewise, before the search
        resolved.build(later)
    terminal = Terminal(budget, stopwatch)
    problem, evaluator, training, data, chosen = build_problem(
        resolved, terminal.notice, header, folder / CHECKPOINTS if stopper.stops else None
    )
    require_rungs(stopper, evaluator)
    dumped = resolved.dump()
    dumped["run_dir"] = str(folder.absolute())
    settings = {key: value for key, value in dumped.items() if key not in NOT_OF_THE_SEARCH}
    storage = Storage(folder, settings, training, data, chosen)
    with closing(executor):
        executor.start(evaluator)
        if "workers" in dumped["executor"].get("init_args", {}):  # they shape the history
            dumped["executor"]["init_args"]["workers"] = getattr(executor, "workers", None)
        loop = Loop(
            problem, proposer, filter, gate, values.seed_everything, budget, storage, stopper,
            evaluator.course, stopwatch,
        )  # fmt: skip
        try:
            with closing(loop):
                write_atomically(folder / CONFIG, resolved.as_yaml(dumped))
                terminal.notice(f"Run folder: {folder}")
                if advice := proposer.advice(filter):
                    terminal.notice(advice)
                loop.open(terminal, WandbTracker(wandb, folder, dumped, terminal.notice))
                loop.run(executor)
                if not loop.outstanding:
                    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
        except BaseException as error:
            error.add_note(f"To resume: hwnas fit --config {quoted(folder / CONFIG)}")
            raise
    summary = loop.summary()
    require(summary.best, _why_nothing_was_found(loop))
    return summary


def build_problem(
    config: Config,
    say: Callable[[str], None],
    begun: Header | None = None,
    rungs: Path | None = None,
) -> tuple[Problem, Evaluator, dict[str, Any], str, Chosen]:
    """Also what evaluates its candidates, the parts that decide their results, a digest of the
    images, and what was chosen from them. With `rungs` it can pause, and keeps its checkpoints in
    that folder unless there is a cache."""
    values, space, objective = config.values, config.build("space"), config.build("objective")
    if lookup := space.lookup(rungs is not None):
        return Problem(space, objective, values.limits), lookup, {}, "", Chosen()
    require(
        space.builds_networks,
        f"hwnas cannot train members of {type(space).__name__}. Search it with hwnas.Search and "
        "your own training function.",
    )
    target, proxy = config.build("target"), config.build("proxy")
    data = as_image_data(config.build("data"), begun)
    chosen = replace(begun.chosen if begun else Chosen(), hold_out=proxy.hold_out)
    preparation, dataset = Preparation(config, data, chosen, say), data.dataset
    for note in dataset.notes:
        say(note)
    space = space.for_task(dataset.task, dataset.resizable)
    try:
        problem = Problem(space, objective, values.limits, target, dataset.task)
    except NothingFitsError as error:
        # Photos that were stored as floats are never resized, which is the likelier cause.
        if advice := [finding.text for finding in data.findings if finding.kind == "values"]:
            raise NothingFitsError(error.cause, f"{advice[0]} If not, loosen that limit.") from None
        raise
    ready = preparation.for_search()
    checkpoints = None
    if rungs:
        checkpoints = preparation.cache or Cache(rungs, values.cache_max_mb, lazy=True)
    evaluator = ProxyEvaluator(
        ready.dataset, proxy, ready.recipe, preparation.cache, preparation.former, checkpoints
    )
    for note in evaluator.notes:
        say(note)
    chosen = replace(ready.chosen, score=evaluator.score)
    return problem, evaluator, {**ready.parts, "proxy": proxy}, evaluator.data_digest, chosen


def _run_folder(run_dir: str | None) -> Path:
    if "WANDB_SWEEP_ID" in os.environ and (member := os.environ.get("WANDB_RUN_ID")):
        parent = Path(run_dir or f"runs/{os.environ['WANDB_SWEEP_ID']}").expanduser()
        return parent if parent.name == member else parent / member
    new = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    return Path(run_dir or new).expanduser()


def _why_nothing_was_found(loop: Loop) -> str:
    failures = [trial.failure for trial in loop.trials if trial.status == "failed"]
    if failures:
        return f"No architecture was evaluated. The last failure: {failures[-1]}"
    return (
        f"No complete architecture within the limits was evaluated before {loop.stopped}. Raise "
        "the budget, or use --proposer=Guided, which proposes only what fits."
    )
