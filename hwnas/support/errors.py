"""The one exception that means "the user can fix this"."""


class HwnasError(ValueError):
    """The `ValueError` for bad input or a condition outside the program. Its message names the
    cause and the fix. `hwnas.conformal` raises a plain `ValueError`."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise HwnasError(message)


def missing_extra(feature: str, extra: str) -> HwnasError:
    return HwnasError(
        f"{feature} needs the optional extra '{extra}'. "
        f"In a clone of hwnas, install it with: pip install '.[{extra}]'"
    )
