"""Pretrained models, named as on Hugging Face or by their folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attrs import frozen

from cfxkit.base.errors import InputError
from cfxkit.base.hashing import fingerprint


@frozen
class Pretrained:
    name: str
    revision: str | None
    """The commit that is in use; None for a folder."""
    identity: str
    """Changes whenever the weights may have."""

    @classmethod
    def locate(cls, name: str) -> "Pretrained":
        """A revision that was downloaded before stays in use, so that results repeat, and offline too."""
        folder = Path(name)
        if folder.is_absolute():
            files = {
                file.relative_to(folder).as_posix(): (file.stat().st_size, file.stat().st_mtime_ns)
                for file in folder.rglob("*")
                if file.is_file() and file.relative_to(folder).parts[0][0] != "."
            }
            return cls(name, None, fingerprint(files))
        with loading(name):
            revision = Path(_description_file(name)).parent.name
        return cls(name, revision, f"{name}@{revision}")


def _description_file(name: str) -> str:
    """The downloaded config.json, or the modules.json of a static embedder, which may have no other."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    for file in ("config.json", "modules.json"):
        path = try_to_load_from_cache(name, file)
        if isinstance(path, str):
            return path
    try:
        return hf_hub_download(name, "config.json")
    except RemoteEntryNotFoundError:
        return hf_hub_download(name, "modules.json")


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Reports a model that is missing, damaged or out of reach as the user's to fix."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the model {name}. Check its name, that it has safetensors weights, and the "
            f"connection to Hugging Face. ({reason:.300})"
        ) from None


@contextmanager
def without_loading_bars() -> Iterator[None]:
    """Downloads still show theirs."""
    from transformers.utils.logging import set_tqdm_hook

    previous = set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)
