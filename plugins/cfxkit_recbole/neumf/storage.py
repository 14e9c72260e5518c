"""NeuMF weights as safetensors: RecBole's parameter names, and each row's ID in the metadata."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy
from attrs import frozen
from safetensors import SafetensorError, safe_open

from cfxkit import Dataset, Floats, InputError
from cfxkit_recbole.neumf.names import SIDES, TOWERS, expected_shapes, table_name
from cfxkit_recbole.neumf.options import NeuMFOptions

_PADDING = "[PAD]"


@frozen(eq=False)
class Stored:
    state: dict[str, Floats]
    refitted: bool
    """Whether training ended with a refit to the expected loss. A file that does not say so had none."""


def write_state(path: Path, stored: Stored, options: NeuMFOptions, data: Dataset) -> None:
    facts = {
        "user_ids": [_PADDING, *data.user_ids],
        "item_ids": [_PADDING, *data.item_ids],
        "loss": _loss(options, data),
        "refitted": stored.refitted,
    }
    metadata = {name: json.dumps(value) for name, value in facts.items()}
    path.write_bytes(safetensors.numpy.save(stored.state, metadata))


def read_item_ids(path: Path) -> list[str]:
    """Empty for a file that cannot be read, which `read_state` then reports."""
    with (
        suppress(SafetensorError, OSError, KeyError, ValueError, TypeError),
        safe_open(path, "numpy") as file,
    ):
        return list(map(str, json.loads(file.metadata()["item_ids"])[1:]))
    return []


def read_state(path: Path, options: NeuMFOptions, data: Dataset) -> Stored:
    """The file's weights, with table rows in the order of `data` after the padding row."""
    try:
        with safe_open(path, "numpy") as file:
            state = {name: file.get_tensor(name).astype(np.float32) for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata() or {}
        ids = {side: list(map(str, json.loads(metadata[f"{side}_ids"]))) for side in SIDES}
        loss = dict(json.loads(metadata.get("loss", "{}")))
    except KeyError as error:
        raise InputError(f"{path} lacks the metadata {error}, a JSON list of each row's ID.") from None
    except (SafetensorError, OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from None

    # Influence is derived from the loss, so other settings would give wrong estimates without a sign.
    wrong = [
        f"{name} = {json.dumps(loss[name])}"
        for name, configured in _loss(options, data).items()
        if loss.get(name, configured) != configured
    ]
    if wrong:
        raise InputError(f"{path} was trained with {', '.join(wrong)}. Set the same under [recommender].")
    _check_tensors(
        path, state, expected_shapes(len(ids["user"]), len(ids["item"]), options.embedding, options.hidden)
    )
    for side, wanted in zip(SIDES, (data.user_ids, data.item_ids), strict=True):
        rows = _rows(path, side, ids[side], wanted)
        state |= {table_name(side, tower): state[table_name(side, tower)][rows] for tower in TOWERS}
    return Stored(state, refitted=metadata.get("refitted") == "true")


def _loss(options: NeuMFOptions, data: Dataset) -> dict[str, str | float]:
    sampling = {"negatives": options.negatives} if options.objective == "bce" else {}
    return {"objective": options.objective, "weight_decay": options.decay_for(data), **sampling}


def _check_tensors(path: Path, state: dict[str, Floats], expected: dict[str, tuple[int, ...]]) -> None:
    for name in expected | state:
        found = state[name].shape if name in state else "absent"
        wanted = expected.get(name, "absent")
        if found != wanted:
            raise InputError(
                f"{path} does not match recommender.embedding and recommender.hidden: "
                f"{name} is {found} in the file, but should be {wanted}."
            )
        if not np.isfinite(state[name]).all():
            raise InputError(f"{path}: {name} holds NaN or infinite values.")


def _rows(path: Path, side: str, stored: list[str], wanted: Sequence[str]) -> list[int]:
    index = {name: row for row, name in enumerate(stored) if row}
    unknown = [name for name in wanted if name not in index]
    if unknown:
        raise InputError(
            f"{path} never saw {len(unknown):,} of the data's {side}s, such as {unknown[0]!r}. "
            "Use the data that it was trained on, or drop recommender.weights to train anew."
        )
    return [0, *(index[name] for name in wanted)]
