"""Hardware-aware architecture search that skips hopeless candidates with a calibrated risk."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwnas.api.ask_and_tell import Search
    from hwnas.api.calibrating import calibrate as calibrate
    from hwnas.api.commands import build, export, fit, inspect, load_model, report, train
    from hwnas.api.commands import front as front
    from hwnas.api.commands import margin as margin
    from hwnas.api.compiling import compile as compile
    from hwnas.api.evaluating import evaluate
    from hwnas.api.predicting import predict
    from hwnas.api.replaying import replay as replay
    from hwnas.api.run import Run
    from hwnas.api.suggesting import suggest
    from hwnas.api.sweeping import sweep
    from hwnas.objectives import Accuracy, HardwareReward, Objective
    from hwnas.runs.summary import Summary
    from hwnas.search.gate import Gate
    from hwnas.support.errors import HwnasError
    from hwnas.trials.trial import Trial
    from hwnas.version import __version__ as __version__

__all__ = [
    "Accuracy", "Gate", "HardwareReward", "HwnasError", "Objective", "Run", "Search", "Summary",
    "Trial", "build", "evaluate", "export", "fit", "front", "inspect", "load_model", "predict",
    "report", "suggest", "sweep", "train",
]  # fmt: skip

# Names load on first use, so that `hwnas --help` and `hwnas.conformal` import nothing else.
_NAMES = {
    "api.ask_and_tell": "Search",
    "api.calibrating": "calibrate",
    "api.commands": "build export fit front inspect load_model margin report train",
    "api.compiling": "compile",  # not in `__all__`, where a star import would hide the builtin
    "api.evaluating": "evaluate",
    "api.predicting": "predict",
    "api.replaying": "replay",
    "api.run": "Run",
    "api.suggesting": "suggest",
    "api.sweeping": "sweep",
    "objectives": "Accuracy HardwareReward Objective",
    "runs.summary": "Summary",
    "search.gate": "Gate",
    "support.errors": "HwnasError",
    "trials.trial": "Trial",
    "version": "__version__",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'hwnas' has no attribute '{name}'")
        from hwnas.support.process import loading_torch

        with loading_torch():
            globals()[name] = getattr(import_module(f"hwnas.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
