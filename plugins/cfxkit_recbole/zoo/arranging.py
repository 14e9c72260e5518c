"""Filters, orders and splits a log as RecBole did when it trained a checkpoint."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from cfxkit import InputError, Log
from cfxkit_recbole.compat import filter_and_split
from cfxkit_recbole.zoo.checkpoint import read_checkpoint
from cfxkit_recbole.zoo.matching import table_sizes

_USED = (
    "seed USER_ID_FIELD ITEM_ID_FIELD TIME_FIELD rm_dup_inter val_interval filter_inter_by_user_or_item "
    "user_inter_num_interval item_inter_num_interval eval_args"
)
_SPLITS = ("train", "validation", "test")


def arrange(log: Log, path: Path, split: bool) -> Log:
    """A log that has its own split is taken as it is, as RecBole takes its benchmark files."""
    checkpoint = read_checkpoint(path)
    frame = log.interactions.reset_index(drop=True)
    settings = checkpoint.settings
    if "split" not in frame:
        if settings.get("benchmark_filename"):
            raise InputError(
                f"{path} was trained on files that were already split. Give those, or their folder."
            )
        used = {name: settings.get(name) for name in _USED.split()}
        dataset, parts = filter_and_split(used, _tables(log, frame, settings, path))
        # RecBole numbered the rows from 1, in the order that also numbered the users and items.
        frame = frame.iloc[dataset.field2id_token["row"][1:].astype(int)].reset_index(drop=True)
        places = np.argsort(np.concatenate(parts))
        frame["sequence"] = places
        if settings["eval_args"]["order"] == "TO":
            frame["timestamp"] = np.argsort(dataset.inter_feat["row"].numpy())
        if split:
            frame["split"] = np.repeat(_SPLITS[: len(parts)], list(map(len, parts)))[places]
    for side, size in table_sizes(checkpoint, path).items():
        # Users and items that only a feature file names come last, and play no part.
        if size < frame[side].nunique() or (size > frame[side].nunique() and not _loads(settings, side)):
            raise InputError(
                f"{path} does not match the data: it has {size:,} {side}s, and the log, filtered as its "
                f"settings say, has {frame[side].nunique():,}. Give the log that it was trained on."
            )
    cause = {"dropped by the checkpoint's own filters": len(log.interactions) - len(frame)}
    return attrs.evolve(log, interactions=frame, dropped={**log.dropped, **cause})


def _tables(log: Log, frame: pd.DataFrame, settings: dict[str, Any], path: Path) -> dict[str, pd.DataFrame]:
    item_codes, items = pd.factorize(frame["item"])
    item = settings["ITEM_ID_FIELD"]
    loaded = (settings.get("load_col") or {}).get("inter")
    inter = pd.DataFrame(
        {settings["USER_ID_FIELD"]: pd.factorize(frame["user"])[0], item: item_codes, "row": frame.index}
    )
    for role, field in (("rating", settings["RATING_FIELD"]), ("timestamp", settings["TIME_FIELD"])):
        if role in frame and (loaded in (None, "*") or field in loaded):
            inter[field] = pd.to_numeric(frame[role]).astype(float)
    needed = list(settings.get("val_interval") or {})
    if settings["eval_args"]["order"] == "TO":
        needed.append(settings["TIME_FIELD"])
    missing = [field for field in needed if field not in inter or field in inter.columns[:2]]
    if missing:
        raise InputError(
            f"{path} was trained on a log filtered or ordered by {missing[0]}, which cfxkit lacks here."
        )
    if log.items is None or not _loads(settings, "item"):
        return {"inter": inter}
    return {"inter": inter, "item": pd.DataFrame({item: np.flatnonzero(items.isin(log.items["item"]))})}


def _loads(settings: dict[str, Any], table: str) -> bool:
    return settings.get("load_col") is None or table in settings["load_col"]
