import numpy as np
from attrs import frozen, validators

import cfxkit


@frozen
class Example(cfxkit.Cohort):
    """The users with the shortest histories."""

    share: float = cfxkit.option(0.2, "Their share of all users.", validators.gt(0), validators.le(1))

    def members(self, context: cfxkit.Context) -> cfxkit.Indices:
        data = context.data
        shortest_first = np.argsort(data.train.lengths, kind="stable")
        return shortest_first[: round(self.share * data.n_users)]


@cfxkit.hookimpl
def cfxkit_cohorts() -> cfxkit.Components:
    return {"example": Example}
