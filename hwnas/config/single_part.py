"""Makes one filter from its name, without the seconds that importing Lightning takes."""

import jsonargparse

from hwnas.config.parse_errors import explain
from hwnas.conformal import Filter
from hwnas.support.errors import HwnasError


def named_filter(name: str, delta: float) -> Filter:
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("--filter", type=Filter)
    try:
        parsed = parser.parse_args([f"--filter={name}", f"--filter.delta={delta}"])
        built: Filter = parser.instantiate(parsed).filter
    except (jsonargparse.ArgumentError, ValueError) as error:
        raise HwnasError(explain(str(error), {}, {"filter": Filter})) from error
    return built
