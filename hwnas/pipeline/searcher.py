"""The search that a config describes, for `fit` and `build`."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import get_args

from hwnas.config.effects import hand_on, refuse_idle_training_keys
from hwnas.config.files import stored_config
from hwnas.config.resolved import Config
from hwnas.executors import Executor
from hwnas.pipeline.setup import Setup
from hwnas.runs.folder import CONFIG, Storage
from hwnas.runs.settings import flat_settings
from hwnas.search.budget import Budget, Stopwatch, seconds_in
from hwnas.search.loop import Loop
from hwnas.support.files import write_atomically
from hwnas.support.parts import defaults_of
from hwnas.tracking.weights_and_biases import WandbTracker
from hwnas.training.classifier import Classifier, Optimizer
from hwnas.trials.evaluator import Evaluator

NOT_OF_THE_SEARCH = (
    "max_proposals", "max_evaluations", "max_time", "max_failures", "run_dir", "cache_dir",
    "cache_max_mb", "executor", "wandb", "train", "sure",
)  # fmt: skip
CHECKPOINTS = "rung-checkpoints"


class Searcher:
    """The parts that decide. They are made first, so that a bad one is refused before any data is
    read. `option` is what the user's command calls the folder. `stored` is the config that the run
    had before this call."""

    def __init__(self, config: Config, folder: Path, option: str = "run_dir") -> None:
        self._option, self.stored = option, stored_config(folder)
        self._config, self._folder, values = config, folder, config.values
        counts = values.max_proposals, values.max_evaluations, values.max_failures
        self.budget = Budget(*counts, max_time=seconds_in(values.max_time))
        self._proposer, self._filter, self._gate, self.stopper, self.wandb = map(
            config.build, ("proposer", "filter", "gate", "stopper", "wandb")
        )
        self._gate.start(self._filter, 0, self._proposer.default_warmup)
        for later in ("train", "sure"):
            config.build(later)
        self.rungs = folder / CHECKPOINTS if self.stopper.stops else None

    def settle_training_keys(self) -> None:
        """Makes the user's `model` and `trainer` keys prevail over the config's defaults, and
        refuses those that cannot act."""
        config, model = self._config, self._config.build("model")
        for name in defaults_of(Classifier):
            if name != "optimizer" or model.optimizer in get_args(Optimizer):  # or a subclass's own
                hand_on(config, f"model.{name}", name, getattr(model, name), self.stored)
        if self._epochs_replace_min_steps:
            config.settle("proxy.min_steps", 0)
        refuse_idle_training_keys(config, self.stored)

    @property
    def _epochs_replace_min_steps(self) -> bool:
        """Not where one epoch would leave a stopper no rung, or a run began with that floor."""
        typed, epochs = self._config.typed, self._config.values.trainer.max_epochs
        is_asked = "trainer.max_epochs" in typed and "proxy.min_steps" not in typed
        began_with_floor = flat_settings(self.stored).get("proxy.min_steps")
        return is_asked and not began_with_floor and (epochs != 1 or not self.stopper.stops)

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
        storage = Storage(folder, settings, setup.training, setup.data, setup.chosen, self._option)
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
                loop.open(WandbTracker(self.wandb, folder, dumped, say))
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
