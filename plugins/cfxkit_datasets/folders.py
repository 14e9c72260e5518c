"""Which files of a published data set's folder hold what."""

from pathlib import Path

from attrs import field, frozen

from cfxkit import InputError

_MOVIELENS = {"u.data": "u.item", "ratings.dat": "movies.dat", "ratings.csv": "movies.csv"}
_PARTS = {
    "train": "train",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "test": "test",
}


@frozen
class Contents:
    interactions: Path
    items: Path | None = None
    held_out: dict[str, Path] = field(factory=dict)
    """By split, where the folder has its own."""


def find_contents(folder: Path) -> Contents:
    files = {file.name.lower(): file for file in sorted(folder.iterdir()) if file.is_file()}
    atomic = [file for name, file in files.items() if name.endswith(".inter")]
    named = [file for file in atomic if file.name.split(".")[0] == folder.name]
    atomic = named or atomic
    if atomic:
        parts = {_PARTS.get(Path(file.stem).suffix[1:], file.name): file for file in atomic}
        if "train" in parts and parts.keys() <= set(_PARTS.values()):
            train = parts.pop("train")
            return Contents(train, items_beside(train), parts)
        if len(atomic) > 1:
            raise InputError(
                f"{folder} holds {', '.join(file.name for file in atomic)}. Name one in data.interactions."
            )
        return Contents(atomic[0], items_beside(atomic[0]))
    for ratings in _MOVIELENS:
        if ratings in files:
            return Contents(files[ratings], items_beside(files[ratings]))
    raise InputError(
        f"{folder} is neither a MovieLens nor a RecBole folder. Name a file in data.interactions."
    )


def items_beside(interactions: Path) -> Path | None:
    """The items file that MovieLens, RecBole or Amazon publish with this one, if it is there."""
    name = interactions.name
    stem = name.split(".")[0]
    amazon = f"meta_{stem.removesuffix('_5')}{name.removeprefix(stem)}"
    usual = f"{stem}.item" if name.endswith(".inter") else _MOVIELENS.get(name.lower(), amazon)
    path = interactions.with_name(usual)
    return path if path.is_file() else None
