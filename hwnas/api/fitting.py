"""`fit`: wires the parts that a config names into one loop, and runs it."""

import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hwnas import __version__
from hwnas.api.finished_run import examples_before
from hwnas.api.setup import Setup, build_problem
from hwnas.config import Overrides
from hwnas.config.resolved import Config
from hwnas.executors import Executor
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
    searcher, executor = Searcher(resolved, folder), resolved.build("executor")
    terminal = Terminal(searcher.budget, stopwatch)
    setup = build_problem(
        resolved, terminal.notice, header, searcher.rungs, examples_before(folder)
    )
    require_rungs(searcher.stopper, setup.evaluator)
    again = f"To resume: hwnas fit --config {quoted(folder / CONFIG)}"
    with closing(executor):
        executor.start(setup.evaluator)
        workers = getattr(executor, "workers", None)
        with searcher.opened(setup, stopwatch, terminal.notice, lambda _: again, workers) as loop:
            loop.watch(terminal)
            searcher.run(loop, executor)
    summary = loop.summary()
    require(summary.best, why_nothing_was_found(loop))
    return summary


class Searcher:
    """The parts that decide. They are made first, so that a bad one is refused before any data is
    read."""

    def __init__(self, config: Config, folder: Path) -> None:
        self._config, self._folder, values = config, folder, config.values
        counts = values.max_proposals, values.max_evaluations, values.max_failures
        self.budget = Budget(*counts, max_time=seconds_in(values.max_time))
        self._proposer, self._filter, self._gate, self.stopper, self._wandb = map(
            config.build, ("proposer", "filter", "gate", "stopper", "wandb")
        )
        self._gate.start(self._filter, 0, self._proposer.default_warmup)
        for later in ("train", "sure"):
            config.build(later)
        self.rungs = folder / CHECKPOINTS if self.stopper.stops else None

    @contextmanager
    def opened(
        self,
        setup: Setup[Evaluator],
        stopwatch: Stopwatch,
        say: Callable[[str], None],
        advice: Callable[[BaseException], str | None],
        workers: int | None = None,
    ) -> Iterator[Loop]:
        """It holds the folder's lock. `advice` tells how to go on after an error."""
        config, folder, dumped = self._config, self._folder, self._config.dump()
        dumped["run_dir"] = str(folder.absolute())
        settings = {key: value for key, value in dumped.items() if key not in NOT_OF_THE_SEARCH}
        storage = Storage(folder, settings, setup.training, setup.data, setup.chosen)
        if workers and "workers" in dumped["executor"].get("init_args", {}):
            dumped["executor"]["init_args"]["workers"] = workers  # they shape the history
        loop = Loop(
            setup.problem, self._proposer, self._filter, self._gate, config.values.seed_everything,
            self.budget, storage, self.stopper, setup.evaluator.course, stopwatch,
        )  # fmt: skip
        try:
            with closing(loop):
                write_atomically(folder / CONFIG, config.as_yaml(dumped))
                say(f"Run folder: {folder}")
                loop.open(WandbTracker(self._wandb, folder, dumped, say))
                yield loop
        except BaseException as error:
            if note := advice(error):
                error.add_note(note)
            raise

    def run(self, loop: Loop, executor: Executor) -> None:
        if advice := self._proposer.advice(self._filter):
            loop.notice(advice)
        loop.run(executor)
        if not loop.outstanding:
            shutil.rmtree(self._folder / CHECKPOINTS, ignore_errors=True)


def _run_folder(run_dir: str | None) -> Path:
    if "WANDB_SWEEP_ID" in os.environ and (member := os.environ.get("WANDB_RUN_ID")):
        parent = Path(run_dir or f"runs/{os.environ['WANDB_SWEEP_ID']}").expanduser()
        return parent if parent.name == member else parent / member
    new = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    return Path(run_dir or new).expanduser()


def why_nothing_was_found(loop: Loop) -> str:
    failures = [trial.failure for trial in loop.trials if trial.status == "failed"]
    if failures:
        return f"No architecture was evaluated. The last failure: {failures[-1]}"
    return (
        f"No complete architecture within the limits was evaluated before {loop.stopped}. Raise "
        "the budget, or use --proposer=Guided, which proposes only what fits."
    )
