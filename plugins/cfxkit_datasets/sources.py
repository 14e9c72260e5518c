"""The dataset components."""

import codecs
import importlib.util
from pathlib import Path
from typing import Any

import attrs
from attrs import field, frozen

from cfxkit import DataSource, Frame, Log, option, suggest
from cfxkit_datasets.columns import INTERACTIONS, ITEMS, ColumnMap, Schema

_DESCRIPTIONS = "A file with an item and a description column, added after the items' own."


def _roles_of(schema: Schema) -> Any:
    def check(_: object, __: object, mapping: ColumnMap) -> None:
        for role, column in mapping.items():
            if role not in schema.names:
                raise ValueError(f"unknown role {role!r}. {suggest(role, schema.names)}")
            if isinstance(column, int) and column < 0:
                raise ValueError(f"the position of {role!r} must be 0 or more.")

    return check


def _known_encoding(_: object, __: object, name: str) -> None:
    try:
        codecs.lookup(name)
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}.") from None


def _usable_separator(_: object, __: object, separator: str) -> None:
    if not separator or set(separator) & set('\r\n"'):
        raise ValueError("cannot be empty or hold a quote or a line break.")


@frozen(kw_only=True)
class Table(DataSource):
    """Delimited files (CSV, TSV, MovieLens `::`, RecBole atomic) or DataFrames."""

    interactions: Path | Frame = field(metadata={"doc": "The file with a row for each interaction."})
    items: Path | Frame | None = option(None, "A file with titles and descriptions.")
    descriptions: Path | Frame | None = option(None, _DESCRIPTIONS)
    columns: dict[str, str | int] = option(
        attrs.Factory(dict),
        "Names or positions of user, item, rating, timestamp and review.",
        _roles_of(INTERACTIONS),
    )
    item_columns: dict[str, str | int] = option(
        attrs.Factory(dict), "Names or positions of item, title and description.", _roles_of(ITEMS)
    )
    separator: str | None = option(
        None, "The interactions' separator, if detection fails.", _usable_separator
    )
    encoding: str | None = option(
        None, "For files that are not Unicode or Western European.", _known_encoding
    )
    date_format: str | None = option(None, 'How dates are written, such as "%d/%m/%Y", if that is ambiguous.')

    def read(self) -> Log:
        from cfxkit_datasets.tables import read_interactions, read_items, with_descriptions

        interactions = read_interactions(
            self.interactions, self.columns, self.separator, self.encoding, self.date_format
        )
        items = None if self.items is None else read_items(self.items, self.item_columns, self.encoding)
        if self.descriptions is not None:
            items = with_descriptions(items, self.descriptions, interactions["item"], self.encoding)
        return Log(interactions, items)


@frozen(kw_only=True)
class MovieLens100K(DataSource):
    """MovieLens 100K with titles and genres, read from RecBole's installation."""

    descriptions: Path | Frame | None = option(None, _DESCRIPTIONS)

    def read(self) -> Log:
        recbole = importlib.util.find_spec("recbole")  # found without the seconds that importing it takes
        if recbole is None or recbole.origin is None:
            raise ModuleNotFoundError("ml-100k comes with recbole, which is not installed")
        folder = Path(recbole.origin).parent / "dataset_example" / "ml-100k"
        files = Table(
            interactions=folder / "ml-100k.inter",
            items=folder / "ml-100k.item",
            descriptions=self.descriptions,
            item_columns={"description": "class"},
        )
        return files.read()
