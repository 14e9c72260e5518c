"""Tells apart the models that llama.cpp's server runs, as it answers to any name."""

import os

from cfxkit.base.hashing import fingerprint
from cfxkit.base.store import ANSWERS, Store

_SECONDS = 10


def replacement_model(address: str, name: str, key_variable: str | None) -> str | None:
    """A hash of the server's model, if that is not the first one that was met there under this name.

    Where the server does not say, as when it is down, it counts as running what it last did.
    """
    store = Store(ANSWERS)
    first_key = fingerprint("first model served", address, name)
    latest_key = fingerprint("latest model served", address, name)
    known = store.get([first_key, latest_key])
    served = _ask_server(address, key_variable)
    if served and served != known.get(latest_key):
        known = {first_key: known.get(first_key, served), latest_key: served}
        store.put(known)
    latest = known.get(latest_key, b"")
    return None if latest == known.get(first_key, b"") else latest.decode()


def _ask_server(address: str, key_variable: str | None) -> bytes | None:
    import httpx

    headers = {"Authorization": f"Bearer {os.environ[key_variable].strip()}"} if key_variable else {}
    try:
        models = httpx.get(f"{address}/models", headers=headers, timeout=_SECONDS).json()["data"]
        if len(models) != 1 or not models[0]["meta"]:  # it picks a model by name, or is still loading
            return None
        file_name = models[0]["id"].replace("\\", "/").rpartition("/")[2]
        return fingerprint(file_name, models[0]["meta"]["size"]).encode()
    except (httpx.HTTPError, ValueError, LookupError, TypeError):
        return None
