"""Makes one part from its name, without the seconds that importing Lightning takes."""

from typing import Any

import jsonargparse

from hwnas.config.parse_errors import explain
from hwnas.conformal import Filter
from hwnas.stoppers import Stopper
from hwnas.support.errors import HwnasError

_BASES: dict[str, type] = {"filter": Filter, "stopper": Stopper}


def named_part(key: str, name: str, **arguments: float | None) -> Any:
    """Makes a filter or a stopper from its name or YAML, with the arguments that are not None."""
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_argument(f"--{key}", type=_BASES[key])
    given = [f"--{key}.{name}={value}" for name, value in arguments.items() if value is not None]
    try:
        return parser.instantiate(parser.parse_args([f"--{key}={name}", *given]))[key]
    except (jsonargparse.ArgumentError, ValueError) as error:
        raise HwnasError(explain(str(error), {}, {key: _BASES[key]})) from error
