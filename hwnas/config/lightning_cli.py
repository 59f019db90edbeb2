"""The keys of `hwnas fit`, and the one place where LightningCLI turns them into parts."""

import argparse
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import yaml
from jsonargparse import Namespace
from lightning import LightningDataModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from platformdirs import user_cache_path

import hwnas.data
import hwnas.proposers
from hwnas.config.parse_errors import explain, refuse_empty
from hwnas.conformal import Filter
from hwnas.data.augmentation import Augmentation
from hwnas.executors import Executor
from hwnas.objectives import Objective
from hwnas.proposers import Proposer
from hwnas.search.budget import MAX_FAILURES
from hwnas.search.gate import Gate
from hwnas.spaces import Space
from hwnas.stoppers import Stopper
from hwnas.support.errors import HwnasError, require
from hwnas.targets import Target
from hwnas.tasks import Task
from hwnas.tracking.weights_and_biases import Wandb
from hwnas.training import Classifier, Loss, Sure, trainers
from hwnas.training.data import Proxy
from hwnas.training.full import FullTraining

for _package in (hwnas.data, hwnas.proposers):
    for _name in _package.__all__:
        getattr(_package, _name)  # a short class name resolves only once it is imported

PARTS: dict[str, tuple[type, str | None, str]] = {
    "space": (Space, "LeNet", "The architectures to choose from"),
    "target": (Target, "Analytical", "The hardware's cost model"),
    "objective": (Objective, "HardwareReward", "What the search maximizes"),
    "proposer": (Proposer, "Guided", "What chooses the next candidate"),
    "filter": (Filter, "Recall", "What bounds a candidate's reward before training"),
    "stopper": (Stopper, "NoStopper", "What ends a hopeless training early"),
    "executor": (Executor, "Processes", "Where candidates train"),
    "data": (LightningDataModule, "Digits", "The examples: a reader, or any LightningDataModule"),
    "task": (Task, "Classify", "What the model is asked for. Left out, it follows from the data"),
    "model": (Classifier, "Classifier", "The LightningModule that each candidate trains in"),
    "loss": (Loss, None, "What each training minimizes. Null is cross-entropy"),
}
GROUPS: dict[str, type] = {
    "gate": Gate,
    "proxy": Proxy,
    "augmentation": Augmentation,
    "train": FullTraining,
    "sure": Sure,
    "wandb": Wandb,
}
_NEVER_NULL = ("seed_everything", "cache_max_mb")
OBJECTS = "python_objects"
_PRETRAINED = (
    "Pretrained networks to search beside the space: a timm model's name, a folder, a list of "
    "those, or auto for three built-in choices. Null is none. `build` takes auto for pictures."
)
_RUN_DIR = "The run's folder. Naming an existing run resumes it. Null makes a folder under runs/."
_CACHE_DIR = "The folder of the training cache. Null turns the cache off."


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # an inner parser, trying one reading of a value
            super().error(message, ex)
        keys = {action.dest: getattr(action, "_typehint", None) for action in self._actions}
        raise HwnasError(explain(message, keys, {key: part[0] for key, part in PARTS.items()}))


class Parsed(LightningCLI):
    """Parses keys and their values in order, and instantiates nothing until it is asked to."""

    def __init__(self, settings: Sequence[tuple[str, str]]) -> None:
        self._words = [
            f"--{key}"
            if not value and key.endswith(("help", "print_config"))
            else f"--{key}={value}"
            for key, value in settings
        ]
        with warnings.catch_warnings():
            # Keeping shared arguments such as delta across a change of class is what users want.
            warnings.filterwarnings(
                "ignore", message=r"(?s).*(Changing class_path|By default only)"
            )
            super().__init__(
                run=False,
                save_config_callback=None,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
                parser_class=_Parser,
                parser_kwargs={"prog": "hwnas fit", "description": _DESCRIPTION},
            )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        def add(key: str, kind: Any, default: object, description: str) -> None:
            parser.add_argument(f"--{key}", type=kind, default=default, help=description)

        add("seed_everything", int, 0, "Seeds proposals, audits and surrogates.")
        add("max_proposals", int | None, None, "End after this many proposals.")
        add("max_evaluations", int | None, None, "End after this many proposals were trained.")
        add("max_time", str | None, None, "End after this time, such as 90s, 20m or 2h.")
        add("max_failures", int, MAX_FAILURES, "Stop after this many failures in a row.")
        add("limits", dict[str, float] | None, None, 'Hard limits, such as {"memory_kb": 64}.')
        add("teacher", str | None, None, "A pretrained vision model to learn from: name or folder.")
        add("pretrained", list[str] | str | None, None, _PRETRAINED)
        add("run_dir", str | None, None, _RUN_DIR)
        add("cache_dir", str | None, str(user_cache_path("hwnas") / "proxy"), _CACHE_DIR)
        add("cache_max_mb", float, 2048.0, "The cache's largest size, in megabytes.")
        add(OBJECTS, dict | None, None, argparse.SUPPRESS)

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for key, (base, default, description) in PARTS.items():
            parser.add_argument(
                f"--{key}",
                type=base if default else base | None,
                default=default and {"class_path": default},
                help=f"{description}. See a class's keys with --{key}.help NAME.",
            )
        for key, group in GROUPS.items():
            parser.add_class_arguments(group, key)
        parser.add_class_arguments(Trainer, "trainer", instantiate=False, fail_untyped=False)
        parser.set_defaults({f"trainer.{key}": value for key, value in trainers.DEFAULTS.items()})

    def parse_arguments(self, parser: LightningArgumentParser, args: object) -> None:
        self.config = parser.parse_args(self._words)
        values = self.config.as_dict()
        for key in (*_NEVER_NULL, *(key for key, part in PARTS.items() if part[1])):
            require(values[key] is not None, f"{key} is empty. Give it a value, or leave it out.")
        for key, kind in {**dict.fromkeys(PARTS), **GROUPS, "trainer": Trainer}.items():
            if values[key]:
                refuse_empty(key, kind, values[key])

    def _set_seed(self) -> None:
        """Every part draws from a private generator, so global state is left alone."""

    def instantiate_classes(self) -> None:
        """See `instantiate`."""

    def instantiate(self, key: str, objects: Mapping[str, Any]) -> Any:
        """A part, with `objects` in place of those of its arguments. `trainer` gives a mapping."""
        try:
            part = Namespace({key: self.config[key]}).clone()  # type: ignore[no-untyped-call]
            if key == "trainer":
                return vars(self.parser.instantiate(part)[key]) | {**objects}
            for name, value in objects.items():
                part[f"{key}.init_args.{name}"] = value
            return self.parser.instantiate(part)[key]
        except HwnasError:
            raise
        except (ValueError, TypeError) as error:
            cause = error.__cause__ or error
            raise HwnasError(" ".join(str(cause).split())) from error

    def dump(self) -> dict[str, Any]:
        text = self.parser.dump(self.config, skip_unset=False, skip_validation=True)
        dumped: dict[str, Any] = yaml.safe_load(text)
        return dumped


_DESCRIPTION = (
    "Search for an architecture. Give --config a file or a shipped config's name, and then any "
    "overrides, such as --filter=ACI --filter.delta=0.2."
)
