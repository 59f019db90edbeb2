"""The keys of `hwnas fit`, parsed by LightningCLI."""

import inspect
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import Namespace
from lightning import LightningDataModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from platformdirs import user_cache_path

import hwnas.data
import hwnas.proposers.ppo  # noqa: F401  (a short class name resolves only once it is imported)
from hwnas import __version__
from hwnas.config.parse_errors import explain
from hwnas.config.shipped import as_released, find_config
from hwnas.conformal import Filter
from hwnas.data.batches import Augmentation
from hwnas.executors import Executor
from hwnas.objectives import Objective
from hwnas.proposers import Proposer
from hwnas.runs.folder import CONFIG, JOURNAL
from hwnas.search.budget import MAX_FAILURES
from hwnas.search.gate import Gate
from hwnas.spaces import Space
from hwnas.support.errors import HwnasError, require
from hwnas.targets import Target
from hwnas.tracking.weights_and_biases import Wandb
from hwnas.training import Classifier, trainers
from hwnas.training.data import Proxy
from hwnas.training.full import Training
from hwnas.training.trainers import TrainerTemplate

PARTS: dict[str, tuple[type, str, str]] = {
    "space": (Space, "LeNet", "The architectures to choose from"),
    "target": (Target, "Analytical", "The hardware's cost model"),
    "objective": (Objective, "HardwareReward", "What the search maximizes"),
    "proposer": (Proposer, "Guided", "What chooses the next candidate"),
    "filter": (Filter, "Recall", "What bounds a candidate's reward before training"),
    "executor": (Executor, "Processes", "Where candidates train"),
    "data": (LightningDataModule, "Digits", "The images: any LightningDataModule"),
    "model": (Classifier, "Classifier", "The LightningModule that each candidate trains in"),
}
GROUPS = {
    "gate": Gate,
    "proxy": Proxy,
    "augmentation": Augmentation,
    "train": Training,
    "wandb": Wandb,
}
PATH_KEYS = (
    "space.init_args.path",
    "data.init_args.path",
    "data.init_args.root",
    "cache_dir",
    "target.init_args.latency_model",
    "proposer.init_args.margin",
)
_CONFIG_FLAGS = ("--config", "-c")


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # an inner parser, trying one reading of a value
            super().error(message, ex)
        keys = [action.dest for action in self._actions]
        raise HwnasError(explain(message, keys, {key: part[0] for key, part in PARTS.items()}))


class FitConfig(LightningCLI):
    """Parses, and instantiates nothing until `build` asks: a table's search loads no images.
    Shipped configs are read as the given version of hwnas had them."""

    def __init__(self, arguments: Sequence[str], version: str = __version__) -> None:
        self._arguments = _with_config_paths(arguments, version)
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
        add("max_evaluations", int | None, None, "End after this many evaluations.")
        add("max_failures", int, MAX_FAILURES, "Stop after this many failures in a row.")
        add("limits", dict[str, float] | None, None, 'Hard limits, such as {"memory_kb": 64}.')
        add("run_dir", str | None, None, "An existing one resumes. Null makes one under runs/.")
        add("cache_dir", str | None, str(user_cache_path("hwnas") / "proxy"), "Null turns it off.")
        add("cache_max_mb", float, 2048.0, "The cache's size cap.")

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for key, (base, default, description) in PARTS.items():
            parser.add_argument(
                f"--{key}",
                type=base,
                default={"class_path": default},
                help=f"{description}. See a class's keys with --{key}.help NAME.",
            )
        for key, group in GROUPS.items():
            parser.add_class_arguments(group, key)
        parser.add_class_arguments(Trainer, "trainer", instantiate=False, fail_untyped=False)
        parser.set_defaults({f"trainer.{key}": value for key, value in trainers.DEFAULTS.items()})

    def parse_arguments(self, parser: LightningArgumentParser, args: object) -> None:
        self.config = parser.parse_args(self._arguments)
        for key in PATH_KEYS:  # so that the saved config works from any folder
            if isinstance(path := self.config.get(key), str):
                self.config[key] = str(Path(path).expanduser().absolute())

    def _set_seed(self) -> None:
        """Every part draws from a private generator, so global state is left alone."""

    def instantiate_classes(self) -> None:
        """See `build`."""

    def build(self, key: str) -> Any:
        try:
            part = Namespace({key: self.config[key]})  # type: ignore[no-untyped-call]
            return self.parser.instantiate(part)[key]
        except HwnasError:
            raise
        except (ValueError, TypeError) as error:
            cause = error.__cause__ or error
            raise HwnasError(" ".join(str(cause).split())) from error

    def trainer_and_recipe(self, model: Classifier) -> tuple[TrainerTemplate, dict[str, Any]]:
        """The recipe is what identifies the model and the trainer in a stored result."""
        trainer, resolved = TrainerTemplate(vars(self.build("trainer"))), self.dump()
        code = _users_code([model, *(trainer.arguments.get("callbacks") or ())])
        return trainer, {"model": resolved["model"], "trainer": resolved["trainer"], "code": code}

    def dump(self) -> dict[str, Any]:
        dumped: dict[str, Any] = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        return dumped


_DESCRIPTION = (
    "Search for an architecture. Give --config a file or a shipped config's name, and then any "
    "overrides, such as --filter=ACI --filter.delta=0.2."
)


def _users_code(parts: Sequence[object]) -> list[str]:
    """Editing one's own module or callback must not bring back results of the old one."""
    sources = []
    for part in parts:
        for ancestor in type(part).__mro__:
            if ancestor.__module__.split(".")[0] not in ("hwnas", "lightning", "torch"):
                with suppress(TypeError, OSError):  # built-in and interactive classes have no file
                    sources.append(inspect.getsource(ancestor))
    return sources


def _with_config_paths(arguments: Sequence[str], version: str) -> list[str]:
    """Resolves shipped configs' names, and refuses an override that a later file would undo."""
    resolved: list[str] = []
    words, first_override = iter(arguments), None
    for word in words:
        flag, equals, value = word.partition("=")
        if flag not in _CONFIG_FLAGS:
            first_override = first_override or flag
            resolved.append(word)
            continue
        value = value if equals else next(words, "")
        if value.lstrip().startswith("{"):  # a sweep's ${args_json} is itself an override
            resolved += [flag, value]
            continue
        require(
            first_override is None,
            f"{first_override} comes before --config, so the file would silently undo it. Put "
            "--config first, and the overrides after it.",
        )
        resolved += [flag, str(path := _checked_yaml(as_released(find_config(value), version)))]
        if path.name == CONFIG and path.with_name(JOURNAL).exists():
            resolved.append(f"--run_dir={path.parent}")  # the folder may have been copied or moved
    return resolved


def _checked_yaml(path: Path) -> Path:
    """The parser's own complaint about broken YAML does not name the file."""
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise HwnasError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    require(isinstance(content, dict), f"{path} must hold keys and values, such as 'data: Digits'.")
    return path
