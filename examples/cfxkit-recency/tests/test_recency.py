import numpy as np
from cfxkit_recency import Age, Fading, RecentFirst
from hypothesis import given, settings

from cfxkit.testing import parametrize_with_checks, small_context, small_queries, strategies

CONTEXT = small_context(Fading())


@parametrize_with_checks([Fading(), RecentFirst(), Age()])
def test_conformance(check):
    check()


@settings(derandomize=True, deadline=None, database=None)
@given(strategies.narrowed(small_queries(CONTEXT)))
def test_a_set_changes_the_recommendation(query):
    (proposal,) = RecentFirst().generate([query], CONTEXT)
    for candidate in proposal.candidates:
        (scores,) = CONTEXT.probe(query).scores(~np.isin(query.history, candidate.removed)[None])
        assert scores.argmax() == candidate.replacement != query.recommended
