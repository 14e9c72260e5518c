"""The `table` component."""

from pathlib import Path
from typing import Any

import attrs
from attrs import field, frozen

from cfxkit import DataSource, Folder, Frame, Log, option, suggest
from cfxkit_datasets.columns import DESCRIPTIONS, INTERACTIONS, ITEMS, ColumnMap, NoTextError, Reading, Schema
from cfxkit_datasets.columns import Table as ReadTable
from cfxkit_datasets.folders import find_contents, items_beside

DESCRIPTIONS_DOC = "A file with an item and a description column, added after the items' own."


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
        "".encode(name)  # unlike a look-up, this also refuses codecs that are not for text
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}.") from None


def _usable_separator(_: object, __: object, separator: str) -> None:
    if not separator or set(separator) & set('\r\n"'):
        raise ValueError("cannot be empty or hold a quote or a line break.")


@frozen(kw_only=True)
class Table(DataSource):
    """Delimited text, JSON lines, Parquet, spreadsheets, MovieLens and RecBole folders, or DataFrames."""

    interactions: Path | Folder | Frame = field(
        metadata={"doc": "A file with a row for each interaction, or a MovieLens or RecBole folder."}
    )
    items: Path | Frame | None = option(None, "A file with titles and descriptions.")
    descriptions: Path | Frame | None = option(None, DESCRIPTIONS_DOC)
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

    sheet: str | None = option(None, "The interactions' sheet, if a workbook has several that could be.")
    validation: Path | Frame | None = option(
        None, "Validation interactions, for a split that exists already."
    )
    test: Path | Frame | None = option(None, "Test interactions; `interactions` are then the training ones.")

    def __attrs_post_init__(self) -> None:
        if (self.validation is not None or self.test is not None) and self.split == "temporal":
            raise ValueError("split cannot be combined with validation or test files, which are the split.")

    def usual_items(self) -> Path | None:
        """The file that its publisher puts beside the interactions."""
        if isinstance(self.interactions, Path) and self.interactions.is_file():
            return items_beside(self.interactions)
        return None

    def read(self) -> Log:
        from cfxkit_datasets.files import read_table
        from cfxkit_datasets.ids import unify_ids
        from cfxkit_datasets.tables import joined, read_interactions, with_descriptions

        sources, items_source = self._sources()
        reading = Reading(self.columns, self.encoding, self.separator, self.sheet)
        parts = {
            name: read_interactions(source, reading, self.date_format) for name, source in sources.items()
        }
        listed = self._read_items(items_source)
        described = None
        if self.descriptions is not None:
            described = read_table(self.descriptions, DESCRIPTIONS, Reading({}, self.encoding))
        unify_ids(list(parts.values()), "user")
        unify_ids([table for table in (*parts.values(), listed, described) if table], "item")

        interactions = joined(parts) if len(parts) > 1 else parts["train"].cells
        items = listed.cells if listed else None
        if described:
            items = with_descriptions(items, described, interactions["item"])
        skipped = sum(part.skipped for part in parts.values())
        dropped = {"skipped as empty, comments or repeated headers": skipped}
        return Log(interactions, items, parts["train"].columns, dropped)

    def _sources(self) -> tuple[dict[str, Any], Any]:
        """Where each split's interactions are, and where the items are."""
        sources: dict[str, Any] = {"train": self.interactions}
        items = self.items
        if isinstance(self.interactions, Path) and self.interactions.is_dir():
            contents = find_contents(self.interactions)
            sources = {"train": contents.interactions, **contents.held_out}
            if items is None:
                items = contents.items
        if self.validation is not None:
            sources["validation"] = self.validation
        if self.test is not None:
            sources["test"] = self.test
        return sources, items

    def _read_items(self, source: Any) -> ReadTable | None:
        from cfxkit_datasets.tables import read_items

        if source is None:
            return None
        try:
            return read_items(source, Reading(self.item_columns, self.encoding))
        except NoTextError:
            if self.items is not None:
                raise
            return None  # a folder's item file may hold only features
