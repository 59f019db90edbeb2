"""Fetches a model's settings, card and safetensors from the Hugging Face Hub."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hwnas.events import notify
from hwnas.support.errors import HwnasError

FILES = ("*.json", "*.safetensors", "README.md")


class HubError(HwnasError):
    """A model is no folder, and the Hub did not give it."""


class ModelFolder(NamedTuple):
    """Where a model's files lie. `revision` is its commit, and None for a user's own folder."""

    name: str
    path: Path
    revision: str | None

    @classmethod
    def of(cls, name: str, role: str) -> "ModelFolder":
        """The folder of that name, or else the Hub's model, where `name@revision` pins one.
        Messages call it a `role`."""
        if (folder := Path(name).expanduser()).is_dir():
            return cls(folder.resolve().name, folder.absolute(), None)
        path = _downloaded(name, role)
        return cls(name.partition("@")[0], path, path.name)

    @property
    def credit(self) -> dict[str, str | None]:
        """Its name and the licence on its card, and for a model of the Hub its commit."""
        from huggingface_hub import metadata_load

        card = self.path / "README.md"
        licence = (metadata_load(card) or {}).get("license") if card.is_file() else None
        credit = {"name": self.name, "licence": licence and str(licence)}
        return credit | ({"revision": self.revision} if self.revision else {})


def _downloaded(name: str, role: str) -> Path:
    """Downloads a model of the Hub, and returns its folder, which is named after its commit."""
    from huggingface_hub import (
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        snapshot_download,
        try_to_load_from_cache,
    )
    from huggingface_hub.errors import GatedRepoError

    model, _, revision = name.partition("@")
    pinned: dict[str, Any] = {"revision": revision} if revision else {}
    try:
        with quiet_libraries():
            if not try_to_load_from_cache(model, "config.json", **pinned):
                # Offline, a download would try again for half a minute of the user's time.
                get_hf_file_metadata(hf_hub_url(model, "config.json", **pinned))
            # The config comes first, so that what is no model fails before gigabytes are fetched.
            folder = Path(hf_hub_download(model, "config.json", **pinned)).parent
            fetch = partial(snapshot_download, model, revision=folder.name, allow_patterns=[*FILES])
            if not any(folder.glob("*.safetensors")):
                _announce(f"{role} {model}", fetch(dry_run=True))
            elif all((folder / file).is_file() for file in ("model.safetensors", "README.md")):
                return folder  # a cache that was copied here may lack the Hub's list of files
            return Path(str(fetch()))
    except GatedRepoError as error:
        raise HubError(
            f"The {role} {name} is gated: accept its terms at https://huggingface.co/{model}, "
            f"and log in with: hf auth login. The Hub says: {in_a_line(error)}"
        ) from error
    except Exception as error:  # of the network, the hub or the name
        raise HubError(
            f"The {role} {name} is no folder, and could not be downloaded ({in_a_line(error)})."
        ) from error


def downloaded_file(name: str, file: str) -> Path:
    """Downloads one file of the Hub's `repository@revision`, unless its cache has it."""
    from huggingface_hub import (
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        try_to_load_from_cache,
    )

    repository, _, revision = name.partition("@")
    if isinstance(cached := try_to_load_from_cache(repository, file, revision=revision), str):
        return Path(cached)
    try:
        with quiet_libraries():
            url = hf_hub_url(repository, file, revision=revision)
            size = get_hf_file_metadata(url).size or 0  # fails fast
            if size >= 1e6:
                notify(f"Downloading {Path(file).name} ({size / 1e6:,.0f} MB) from Hugging Face.")
            return Path(hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # of the network or the hub
        raise HubError(f"{repository} could not be downloaded ({in_a_line(error)}).") from error


def _announce(title: str, files: Any) -> None:
    if size := sum(file.file_size or 0 for file in files if file.will_download):
        notify(f"Downloading the {title} ({math.ceil(size / 1e6):,} MB) from Hugging Face.")


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Hides the libraries' progress bars, and their lists of weights that go unused."""
    earlier = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(earlier)


def in_a_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
