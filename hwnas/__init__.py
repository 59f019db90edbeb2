"""Hardware-aware architecture search that skips hopeless candidates with a calibrated risk."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwnas.api.ask_and_tell import Search
    from hwnas.api.building import build
    from hwnas.api.compiling import compile as compile
    from hwnas.api.exporting import export
    from hwnas.api.fitting import fit
    from hwnas.api.inspecting import inspect
    from hwnas.api.predicting import predict
    from hwnas.api.reporting import report
    from hwnas.api.run import Run
    from hwnas.api.training import load_model, train
    from hwnas.objectives import Accuracy, HardwareReward, Objective
    from hwnas.runs.summary import Summary
    from hwnas.search.gate import Gate
    from hwnas.support.errors import HwnasError
    from hwnas.trials.trial import Trial

__version__ = "0.6.0"
__all__ = [
    "Accuracy", "Gate", "HardwareReward", "HwnasError", "Objective", "Run", "Search", "Summary",
    "Trial", "build", "export", "fit", "inspect", "load_model", "predict", "report", "train",
]  # fmt: skip

# Names load on first use, so that `hwnas --help` and `hwnas.conformal` import nothing else.
_HOMES = {
    "Accuracy": "objectives",
    "Gate": "search.gate",
    "HardwareReward": "objectives",
    "HwnasError": "support.errors",
    "Objective": "objectives",
    "Run": "api.run",
    "Search": "api.ask_and_tell",
    "Summary": "runs.summary",
    "Trial": "trials.trial",
    "build": "api.building",
    "compile": "api.compiling",  # not in `__all__`, where a star import would hide the builtin
    "export": "api.exporting",
    "fit": "api.fitting",
    "inspect": "api.inspecting",
    "load_model": "api.training",
    "predict": "api.predicting",
    "report": "api.reporting",
    "train": "api.training",
}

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
