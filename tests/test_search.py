"""The generators' search against brute force. Whole numbers keep the sums exact."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cfxkit import Query
from cfxkit_accent.generators import Accent, Fia, PureFia
from cfxkit_popularity.baselines import Smallest

K = 4


@st.composite
def cases(draw):
    length, depth = draw(st.integers(1, 7)), draw(st.integers(1, K))
    scores = -np.sort(draw(arrays(float, depth, elements=st.integers(0, 12))))
    query = Query(0, np.arange(length), draw(arrays(bool, length)), 100 + np.arange(depth), scores)
    return query, draw(arrays(float, (K, length), elements=st.integers(-5, 5), fill=st.nothing()))


def generate(generator, batch):
    def influence(users, items):
        return [values[: items.shape[1]] for _, values in batch]

    return generator.generate([query for query, _ in batch], SimpleNamespace(influence=influence))


def lead(query, influence, rival, removed):
    after = query.scores - influence[: len(query.scores), list(removed)].sum(1)
    return after[rival] - after[0]


@given(st.lists(cases(), min_size=1, max_size=5))
def test_accent_finds_the_smallest_set_and_on_a_tie_the_widest_lead(batch):
    for (query, influence), proposal in zip(batch, generate(Accent(k=K), batch), strict=True):
        items = query.history[query.removable]
        flips = [
            (size, -margin)
            for size in range(1, len(items) + 1)
            for removed in itertools.combinations(items, size)
            for rival in range(1, len(query.ranking))
            if (margin := lead(query, influence, rival, removed)) > 0
        ]
        assert bool(proposal.candidates) == bool(flips)
        if flips:
            (best,) = Smallest().select([query], [proposal], None)
            assert set(best.removed) <= set(items)
            assert (len(best.removed), -lead(query, influence, best.replacement - 100, best.removed)) == min(
                flips
            )


@pytest.mark.parametrize("generator", [Fia(k=K), PureFia(k=K)])
@given(st.lists(cases(), min_size=1, max_size=5))
def test_fia_removes_items_one_by_one_in_order_of_influence_on_the_top_item(generator, batch):
    for (query, influence), proposal in zip(batch, generate(generator, batch), strict=True):
        expected = {}
        for rival in range(1, len(query.ranking)):
            removed = []
            for item in sorted(query.history[query.removable], key=lambda item: -influence[0, item]):
                if isinstance(generator, PureFia) or influence[0, item] > influence[rival, item]:
                    removed.append(item)
                    if lead(query, influence, rival, removed) > 0:
                        expected[100 + rival] = tuple(removed)
                        break
        assert {found.replacement: found.removed for found in proposal.candidates} == expected
