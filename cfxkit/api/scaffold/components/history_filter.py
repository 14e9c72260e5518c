from attrs import frozen, validators

import cfxkit


@frozen
class Example(cfxkit.HistoryFilter):
    """Keeps explanations to the items that a user chose last."""

    newest: int = cfxkit.option(20, "How many items stay removable.", validators.ge(1))

    depth = 0  # it needs no ranking, so it runs before training

    @cfxkit.per_user
    def keep(self, query: cfxkit.Query, context: cfxkit.Context) -> cfxkit.Mask:
        keep = query.removable.copy()
        keep[: -self.newest] = False  # the history is oldest first
        return keep


@cfxkit.hookimpl
def cfxkit_history_filters() -> cfxkit.Components:
    return {"example": Example}
