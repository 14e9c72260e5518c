import json
from pathlib import Path

from attrs import frozen

import cfxkit


@frozen(kw_only=True)
class Example(cfxkit.DataSource):
    """A JSON object with each user's items, oldest first."""

    path: Path  # an option of this type starts at the pipeline's folder, and is cached by content

    def read(self) -> cfxkit.Log:
        import pandas as pd  # late, because every command loads every plugin

        histories = json.loads(cfxkit.read_text(self.path))
        rows = [(user, item) for user, items in histories.items() for item in items]
        return cfxkit.Log(pd.DataFrame(rows, columns=["user", "item"]))


@cfxkit.hookimpl
def cfxkit_datasets() -> cfxkit.Components:
    return {"example": Example}
