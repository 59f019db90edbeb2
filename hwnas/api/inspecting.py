"""`inspect`: what is in a data set and what is wrong with it, exactly as `fit` would read it."""

from os import PathLike
from typing import TYPE_CHECKING

from hwnas.api.calls import entry_point
from hwnas.config import Overrides
from hwnas.config.early import check_data_keys
from hwnas.data.inspection import Inspection, inspection
from hwnas.events import Listener
from hwnas.support.process import loading_torch

if TYPE_CHECKING:
    from lightning import LightningDataModule


@entry_point
def inspect(
    data: "str | PathLike[str] | LightningDataModule",
    overrides: Overrides = None,
    *,
    listener: Listener | None = None,
) -> Inspection:
    """Reads and audits a data set, and trains nothing.

    Args:
        data: A folder, a zip, a CSV file, an `.npz`, a name such as `Digits`, or a
            DataModule.
        overrides: The `data` keys of `fit`, such as `data.group`.
        listener: Receives the call's events. None prints them.
    """
    keys = check_data_keys(data, overrides)
    with loading_torch():
        from hwnas.config.commands import data_module
        from hwnas.data.foreign import as_reader
    module = data_module(keys)
    return inspection(type(module).__name__, as_reader(module).splits)
