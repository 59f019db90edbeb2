"""Hardware-aware architecture search that skips hopeless candidates with a calibrated risk."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwnas.api import Search, fit
    from hwnas.deploy.finalists import load_model
    from hwnas.errors import HwnasError
    from hwnas.objective import Accuracy, HardwareReward, Objective
    from hwnas.search.gate import Gate
    from hwnas.search.summary import Summary
    from hwnas.trial import Trial

__version__ = "0.2.0"
__all__ = [
    "Accuracy",
    "Gate",
    "HardwareReward",
    "HwnasError",
    "Objective",
    "Search",
    "Summary",
    "Trial",
    "fit",
    "load_model",
]

# Names load on first use, so that `hwnas --help` and `hwnas.conformal` import nothing else.
_HOMES = {
    "Accuracy": "objective",
    "Gate": "search.gate",
    "HardwareReward": "objective",
    "HwnasError": "errors",
    "Objective": "objective",
    "Search": "api",
    "Summary": "search.summary",
    "Trial": "trial",
    "fit": "api",
    "load_model": "deploy.finalists",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'hwnas' has no attribute '{name}'")
        return getattr(import_module(f"hwnas.{_HOMES[name]}"), name)
