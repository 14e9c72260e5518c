"""The `recbole` component. torch and RecBole are imported only once there is work to do."""

from pathlib import Path
from typing import Any

import attrs
from attrs import frozen, validators

from cfxkit import (
    MODEL_FILE,
    Capability,
    Context,
    Dataset,
    InputError,
    Log,
    Model,
    Recommender,
    fingerprint,
    option,
    suggest,
    unpack,
)
from cfxkit_recbole.zoo.checkpoint import read_checkpoint
from cfxkit_recbole.zoo.families import FAMILIES, OFFERS
from cfxkit_recbole.zoo.settings import with_changes

_MOST_EASE_ITEMS = 20_000


@frozen
class RecBole(Recommender):
    """One of RecBole's models by name, trained here or opened from an existing checkpoint."""

    checkpoint: Path | None = option(None, "A .pth file that RecBole saved, to use instead of training.")
    model: str = option(
        attrs.Factory(
            lambda self: read_checkpoint(self.checkpoint).model if self.checkpoint else "", takes_self=True
        ),
        f"{', '.join(FAMILIES)}. Default: the checkpoint's.",
    )
    settings: dict[str, Any] = option(
        attrs.Factory(dict), "RecBole's own, such as embedding_size or learning_rate."
    )
    epochs: int = option(100, "The most epochs to train.", validators.ge(1))
    patience: int = option(
        5, "Stop after this many epochs without a gain; 0 trains all epochs.", validators.ge(0)
    )

    def __attrs_post_init__(self) -> None:
        if self.model not in FAMILIES:
            wrong = (
                f"cfxkit cannot run RecBole's {self.model!r}"
                if self.model
                else "give a model or a checkpoint"
            )
            raise ValueError(f"{wrong}. {suggest(self.model, FAMILIES)} Others can be wrapped in Python.")
        if self.checkpoint and (self.settings or read_checkpoint(self.checkpoint).model != self.model):
            raise ValueError(
                f"the checkpoint is a {read_checkpoint(self.checkpoint).model} with its own settings."
            )
        with_changes(self.model, self.settings)

    @property
    def offers(self) -> frozenset[Capability]:  # type: ignore[override]
        return frozenset(OFFERS[FAMILIES[self.model]])

    @property
    def arranges(self) -> bool:  # type: ignore[override]
        return self.checkpoint is not None

    def arrange(self, log: Log, split: bool) -> Log:
        from cfxkit_recbole.zoo.arranging import arrange

        assert self.checkpoint
        return arrange(log, self.checkpoint, split)

    def identity(self, data: Dataset) -> str:  # type: ignore[override]
        orders = (data.user_order, data.item_order) if self.checkpoint else ()
        return fingerprint([order.tolist() for order in (*orders, data.train_order)])

    def plan(self, data: Dataset) -> None:
        if self.model == "EASE" and not self.checkpoint and data.n_items > _MOST_EASE_ITEMS:
            raise InputError(
                f"RecBole's EASE would need {32 * data.n_items**2 / 1e9:,.0f} GB of memory. "
                'Use recommender.use = "itemknn", which is exact too.'
            )

    def fit(self, context: Context) -> Model:
        from cfxkit_recbole.zoo.adapters import adapt
        from cfxkit_recbole.zoo.matching import from_checkpoint
        from cfxkit_recbole.zoo.training import train_anew

        if self.checkpoint:
            return from_checkpoint(self.checkpoint, context.data)
        settings = with_changes(self.model, self.settings) | {"model": self.model, "seed": context.seed}
        return adapt(train_anew(settings, self.epochs, self.patience, context))

    def load(self, folder: Path, data: Dataset) -> Model:
        from cfxkit_recbole.zoo.adapters import adapt
        from cfxkit_recbole.zoo.trained import Trained

        weights = unpack(folder / MODEL_FILE)
        settings = weights.pop("settings")
        if settings["model"] != self.model:
            raise InputError(f"{folder} does not hold a {self.model}.")
        return adapt(Trained.of(settings, data, weights))
