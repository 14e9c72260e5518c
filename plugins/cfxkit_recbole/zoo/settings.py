"""RecBole's settings for a model, from its own files of defaults."""

import functools
import importlib.util
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cfxkit import suggest
from cfxkit_recbole.zoo.families import FAMILIES

_TRAINING = (
    "learning_rate",
    "weight_decay",
    "train_batch_size",
    "train_neg_sample_args",
    "MAX_ITEM_LIST_LENGTH",
)
# RecBole's 2,048 would be whole users, and so only a few steps an epoch.
_USERS_PER_STEP = 256


def default_settings(model: str) -> dict[str, Any]:
    batch = {"train_batch_size": _USERS_PER_STEP} if FAMILIES[model] == "autoencoder" else {}
    return _read("overall") | _read("dataset/sample") | _read(f"model/{model}") | batch


def with_changes(model: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Raises ValueError for a name that would have no effect, or a value of another type than its default."""
    settings = default_settings(model)
    names = [*_read(f"model/{model}"), *_TRAINING]
    for name, value in changes.items():
        if name not in names:
            raise ValueError(f"{model} has no setting {name!r}. {suggest(name, names)}")
        usual = settings[name]
        numbers = {type(usual), type(value)} == {int, float}
        if usual is not None and type(value) is not type(usual) and not numbers:
            raise ValueError(f"the setting {name} should be like {usual!r}, not {value!r}.")
        settings[name] = usual | value if isinstance(usual, dict) else value
    return settings


@functools.cache
def _read(name: str) -> dict[str, Any]:
    import yaml

    package = importlib.util.find_spec("recbole")  # found without the seconds that importing it takes
    assert package and package.origin
    path = Path(package.origin).parent / "properties" / f"{name}.yaml"
    # YAML 1.1 takes 1e-05 for text, and RecBole for a number.
    return {
        key: float(value) if isinstance(value, str) and re.fullmatch(r"\d+e-?\d+", value) else value
        for key, value in yaml.safe_load(path.read_text(encoding="utf-8")).items()
    }
