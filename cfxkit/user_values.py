"""Each user's own value of the metrics that are plain means, so that any two methods can be tested later."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from attrs import frozen

from cfxkit.arrays import Floats
from cfxkit.data.packing import pack, unpack


@frozen(eq=False)
class UserValues:
    users: Sequence[str]
    columns: Mapping[tuple[str, str], Floats]
    """By method and metric, [users] with NaN where one does not count."""

    @classmethod
    def of(cls, users: Sequence[str], values: Mapping[tuple[str, str], Mapping[str, float]]) -> "UserValues":
        return cls(
            users,
            {key: np.array([own.get(user, np.nan) for user in users], float) for key, own in values.items()},
        )

    def only(self, users: Iterable[str]) -> "UserValues":
        index = {user: at for at, user in enumerate(self.users)}
        rows = [index[user] for user in users]
        return UserValues(
            [self.users[at] for at in rows], {key: own[rows] for key, own in self.columns.items()}
        )

    def to_bytes(self) -> bytes:
        return pack(
            {"users": self.users, "keys": list(self.columns), "values": np.array(list(self.columns.values()))}
        )

    @classmethod
    def load(cls, path: Path) -> "UserValues":
        fields = unpack(path)
        return cls(fields["users"], dict(zip(map(tuple, fields["keys"]), fields["values"], strict=True)))
