"""`inspect`: what is in a data set and what is wrong with it, exactly as `fit` would read it."""

from os import PathLike

from lightning import LightningDataModule

from hwnas.api.calls import entry_point
from hwnas.config import Overrides, as_pairs
from hwnas.config.resolved import Config
from hwnas.data.foreign import as_reader
from hwnas.data.inspection import Inspection
from hwnas.data.inspection import inspection as inspection
from hwnas.events import Listener
from hwnas.pipeline.setup import data_keys
from hwnas.support.errors import require


@entry_point
def inspect(
    data: str | PathLike[str] | LightningDataModule,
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
    reader = dict(pairs := as_pairs(overrides)).get("data")
    pairs = [(key, value) for key, value in pairs if key != "data"]
    others = [key for key, _ in pairs if not key.startswith("data.") or key == "data.path"]
    require(not others, f"inspect takes keys such as data.group, and not {', '.join(others)}.")
    module = Config(None, data_keys(data, reader) + pairs).build("data")
    return inspection(type(module).__name__, as_reader(module).splits)
