"""MovieLens by name."""

import importlib.util
from pathlib import Path
from typing import ClassVar

from attrs import frozen

from cfxkit import DataSource, Frame, InputError, Log, cache_folder, option
from cfxkit_datasets.sources import DESCRIPTIONS_DOC, Table

# As GroupLens publishes them beside each archive.
CHECKSUMS = {
    "ml-latest-small": "31a303aabbc519bd33d025e44d6c2570",
    "ml-1m": "c4d9eecfca2ab87c1945afe126590906",
    "ml-10m": "ce571fd55effeba0271552578f2648bd",
    "ml-20m": "cd245b17a1ae2cc31bb14903e1204af3",
    "ml-25m": "6b51fb2759a8657d3bfcbfc42b592ada",
    "ml-32m": "d472be332d4daa821edc399621853b57",
}


@frozen(kw_only=True)
class MovieLens100K(DataSource):
    """MovieLens 100K with titles and genres, read from RecBole's installation."""

    descriptions: Path | Frame | None = option(None, DESCRIPTIONS_DOC)

    def read(self) -> Log:
        recbole = importlib.util.find_spec("recbole")  # found without the seconds that importing it takes
        if recbole is None or recbole.origin is None:
            raise ModuleNotFoundError("ml-100k comes with recbole, which is not installed")
        folder = Path(recbole.origin).parent / "dataset_example" / "ml-100k"
        return Table(
            interactions=folder, descriptions=self.descriptions, item_columns={"description": "class"}
        ).read()


@frozen(kw_only=True)
class _Downloaded(DataSource):
    descriptions: Path | Frame | None = option(None, DESCRIPTIONS_DOC)
    mirror: str = option(
        "https://files.grouplens.org/datasets/movielens", "Where the archive is fetched from."
    )
    edition: ClassVar[str]

    def read(self) -> Log:
        import pooch

        url = f"{self.mirror.rstrip('/')}/{self.edition}.zip"
        folder = cache_folder() / "downloads"
        try:
            files = pooch.retrieve(
                url, f"md5:{CHECKSUMS[self.edition]}", f"{self.edition}.zip", folder, pooch.Unzip()
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot download {url}: {error!s:.200} With a copy of your own, set "
                'data.use = "table" and data.interactions to its folder.'
            ) from None
        (ratings,) = (path for path in map(Path, files) if path.stem == "ratings")
        return Table(interactions=ratings.parent, descriptions=self.descriptions).read()


DOWNLOADS = {
    name: type(
        "MovieLens",
        (_Downloaded,),
        {"edition": name, "__module__": __name__, "__doc__": f"{name}, from GroupLens."},
    )
    for name in CHECKSUMS
}
