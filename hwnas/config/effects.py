"""Every key acts or is refused. One that only restates a run's own value asks for nothing."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, get_args

from hwnas.config import part_of
from hwnas.config.resolved import Config
from hwnas.runs.settings import flat_settings
from hwnas.support.errors import require
from hwnas.support.parts import defaults_of
from hwnas.training.classifier import Classifier, Optimizer
from hwnas.training.full import LONG_TRAINING, NO_SHORTCUTS, FullTraining, Pinned

_NO_EFFECT_ON_A_TRAINING = {
    "trainer.limit_test_batches": "Lightning runs no test",
    "trainer.limit_predict_batches": "Lightning runs no prediction",
    "trainer.use_distributed_sampler": "each candidate trains on one device",
    "trainer.sync_batchnorm": "each candidate trains on one device",
}
_ONLY_WITH = {
    "trainer.val_check_interval": "trainer.callbacks",  # nothing else reads a score between epochs
    "trainer.check_val_every_n_epoch": "trainer.callbacks",
    "trainer.log_every_n_steps": "trainer.logger",
    "trainer.enable_autolog_hparams": "trainer.logger",
    "trainer.gradient_clip_algorithm": "trainer.gradient_clip_val",
}
_ONLY_WITH_IN_A_FULL_TRAINING = dict.fromkeys(
    ("trainer.limit_val_batches", "trainer.inference_mode"), "trainer.callbacks"
)
_ONLY_WITHOUT = {
    "train.images": "train.epochs",
    "train.min_steps": "train.epochs",
    "train.total_decay": "train.weight_decay",
}
STANDS_IN_FOR = {
    "epochs": "trainer.max_epochs",
    **{name: f"model.{name}" for name in defaults_of(Classifier)},
}
"""For some keys of `train`, the key that sets the same thing in the search's short trainings."""


def refuse(keys: Iterable[str], why: str) -> None:
    """Raises an error that names the keys, if there are any."""
    refuse_each(dict.fromkeys(keys, why))


def refuse_each(reasons: Mapping[str, str]) -> None:
    """Like `refuse`, with a reason for each key."""
    sentences = []
    for why in dict.fromkeys(reasons.values()):
        keys = ", ".join(sorted(key for key in reasons if reasons[key] == why))
        sentences.append(f"{keys} can have no effect: {why}.")
    them = "it" if len(reasons) == 1 else "them"
    require(not reasons, " ".join([*sentences, f"Leave {them} out."]))


def refuse_outside(
    config: Config, used: Collection[str], stored: Mapping[str, Any], why: str
) -> None:
    """Refuses the keys that change a run's `stored` config outside the `used` parts. One file may
    serve several commands, so its keys are refused only if none is of those parts."""
    useless = [keys for keys in config.files if not {*map(part_of, keys)} & {*used}]
    asked = config.changes(stored) & config.typed.union(*useless)
    refuse((key for key in asked if part_of(key) not in used), why)


def refuse_idle_training_keys(
    config: Config, stored: Mapping[str, Any], searches: bool = True
) -> None:
    """Refuses the keys of `model`, `trainer` and `train` that others leave without effect."""
    values = flat_settings(config.dump()) if config.typed else {}
    asked = config.changes(stored) & config.typed
    needs = _ONLY_WITH if searches else _ONLY_WITH | _ONLY_WITH_IN_A_FULL_TRAINING
    reasons = dict(_NO_EFFECT_ON_A_TRAINING)
    for key, other in needs.items():
        if not values.get(other):
            reasons[key] = f"{other} is not set"
    for key, other in _ONLY_WITHOUT.items():
        if values.get(key) and values.get(other) is not None:
            reasons[key] = f"{other} is set"
    for name, key in {} if searches else STANDS_IN_FOR.items():
        own = f"train.{name}"
        if own in config.typed and values.get(own) not in (None, values.get(key)):
            reasons[key] = f"the full training takes {own}, which is given too"
    refuse_each({key: why for key, why in reasons.items() if key in asked})


def hand_on(config: Config, key: str, name: str, value: object, stored: Mapping[str, Any]) -> None:
    """Gives `train.<name>` the `value` of `key`, if the user chose that one and not this one. A run
    with a `stored` config goes on as it began."""
    own = f"train.{name}"
    is_chosen = key in config.typed or any(
        key in keys and own not in keys and value != LONG_TRAINING.get(name)
        for keys in (config.of_source, *config.files)
    )
    is_free = own not in config.typed and config.values[own] == defaults_of(FullTraining)[name]
    if is_chosen and is_free and (not stored or flat_settings(stored).get(own) == value):
        config.settle(own, value)


def settle_training_keys(config: Config, stored: Mapping[str, Any]) -> None:
    """Makes the user's `model` and `trainer` keys prevail over the config's defaults, and refuses
    those that cannot act."""
    model, typed = config.build("model"), config.typed
    for name in defaults_of(Classifier):
        if name != "optimizer" or model.optimizer in get_args(Optimizer):  # or a subclass's own
            hand_on(config, f"model.{name}", name, getattr(model, name), stored)
    is_asked = "trainer.max_epochs" in typed and "proxy.min_steps" not in typed
    began_with_floor = flat_settings(stored).get("proxy.min_steps")
    leaves_no_rung = config.values.trainer.max_epochs == 1 and config.build("stopper").stops
    if is_asked and not began_with_floor and not leaves_no_rung:
        config.settle("proxy.min_steps", 0)
    refuse_idle_training_keys(config, stored)


def pinned(config: Config, changed: Collection[str]) -> Pinned:
    """What the keys that were `changed` for a full training fix in it. Those of `train` come
    first, then those of `model` and `trainer`, and then the config."""
    train, epochs = config.build("train"), config.recipe.trainer.arguments["max_epochs"]
    rivals = {name: getattr(config.build("model"), name) for name in defaults_of(Classifier)}
    rivals["epochs"] = epochs if (epochs or 0) > 0 else None
    values = {
        name: rivals[name]
        for name, key in STANDS_IN_FOR.items()
        if key in changed and rivals[name] is not None
        if getattr(train, name) is None or f"train.{name}" not in changed
    }
    shortcuts = [name for name in NO_SHORTCUTS if f"trainer.{name}" in changed]
    return Pinned(values, batch_size="train.batch_size" in changed, shortcuts=shortcuts)
