"""The search that a config describes, for `fit` and `build`."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hwnas.api.setup import Setup
from hwnas.config.resolved import Config
from hwnas.executors import Executor
from hwnas.runs.folder import CONFIG, Storage
from hwnas.search.budget import Budget, Stopwatch, seconds_in
from hwnas.search.loop import Loop
from hwnas.support.files import write_atomically
from hwnas.tracking.weights_and_biases import WandbTracker
from hwnas.trials.evaluator import Evaluator

NOT_OF_THE_SEARCH = (
    "max_proposals", "max_evaluations", "max_time", "max_failures", "run_dir", "cache_dir",
    "cache_max_mb", "executor", "wandb", "train", "sure",
)  # fmt: skip
CHECKPOINTS = "rung-checkpoints"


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
        if revision := getattr(setup.training.get("teacher"), "revision", None):
            settings["teacher_revision"] = revision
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


def why_nothing_was_found(loop: Loop) -> str:
    failures = [trial.failure for trial in loop.trials if trial.status == "failed"]
    if failures:
        return f"No architecture was evaluated. The last failure: {failures[-1]}"
    return (
        f"No complete architecture within the limits was evaluated before {loop.stopped}. Raise "
        "the budget, or use --proposer=Guided, which proposes only what fits."
    )
