"""Which users a run explains."""

import numpy as np

from cfxkit import boundary
from cfxkit.config.pipeline import EVERYONE, Users
from cfxkit.context import Context
from cfxkit.errors import InputError, in_stage, suggest

_MOST_UNKNOWN_NAMED = 5


def choose_users(settings: Users, context: Context) -> dict[int, str]:
    """Each user's cohort, in the order of the users' indices."""
    data = context.data
    if settings.ids is not None:
        index = data.user_index
        if unknown := [name for name in settings.ids if name not in index]:
            named = ", ".join(map(repr, unknown[:_MOST_UNKNOWN_NAMED]))
            more = (
                f" and {len(unknown) - _MOST_UNKNOWN_NAMED} more"
                if len(unknown) > _MOST_UNKNOWN_NAMED
                else ""
            )
            raise InputError(
                f"users.ids: unknown user {named}{more}: absent, or dropped by min_rating or k_core. "
                + suggest(unknown[0], data.user_ids)
            )
        return dict.fromkeys(sorted(index[name] for name in settings.ids), EVERYONE)

    free = data.train.lengths <= (settings.max_history or np.inf)
    chosen: dict[int, str] = {}
    for cohort in settings.cohorts:
        with in_stage("users"):
            members = boundary.members(cohort, context.for_component(cohort))
        members = members[free[members]][: settings.per_cohort]
        chosen |= dict.fromkeys(members.tolist(), cohort.name)
        free[members] = False
    if settings.others or not settings.cohorts:
        chosen |= dict.fromkeys(np.flatnonzero(free).tolist(), EVERYONE)
    if not chosen:
        cause = f"max_history = {settings.max_history}. Raise it" if settings.max_history else "users.cohorts"
        raise InputError(f"No users are left after {cause}.")
    return dict(sorted(chosen.items()))
