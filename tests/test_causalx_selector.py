"""The selector against the paper's equations, worked out one triple at a time."""

import itertools

import attrs
import numpy as np
import pytest
import torch
from samples import dataset, taste_log

from cfxkit import Context, ReasonPool, Slate
from cfxkit_causalx import inference
from cfxkit_causalx.guidance import neighbour_scores
from cfxkit_causalx.network import Network, bucket_weights
from cfxkit_causalx.selectors import CausalX
from cfxkit_causalx.training import Sampler, joint_loss

DATA = dataset(taste_log())
SMALL = CausalX(embedding=8, hidden=(8,), steps=120, negatives=3, count=4)
PLAIN = dict.fromkeys(("affinity_weight", "recommender_weight", "neighbour_weight", "content_weight"), 0)


def make_pool():
    """Reason 0 is given everywhere, 1 to 3 by topic, and the rest by item."""
    numbers = np.array([int(DATA.item_ids[item][1:]) for item in DATA.train.items])
    said = np.unique(np.stack([0 * numbers, 1 + numbers % 3, 4 + numbers], 1), return_inverse=True)[1].ravel()
    reasons = np.arange(said.max() + 1)
    vectors = np.eye(len(reasons), dtype=np.float32)
    return ReasonPool(
        [f"r{at}" for at in reasons],
        "",
        0,
        np.arange(len(numbers)).repeat(3),
        said,
        reasons,
        reasons,
        vectors,
    )


CONTEXT = Context(DATA, reasons=make_pool())
TRIPLES = {
    (DATA.train.users[row], DATA.train.items[row], reason)
    for row, reason in zip(*CONTEXT.reasons.pairs, strict=True)
}


def slates():
    rng = np.random.default_rng(0)
    unseen = [
        rng.permutation(np.setdiff1d(np.arange(DATA.n_items), DATA.train.of(user))) for user in range(20)
    ]
    return [
        Slate(user, DATA.train.of(user), items[: 3 + user % 4], rng.normal(size=3 + user % 4))
        for user, items in enumerate(unseen)
    ]


@pytest.fixture(scope="module", params=["corrected", "paper"])
def fitted(request):
    options = CausalX(variant=request.param, embedding=8, hidden=(8,), steps=120, negatives=3, count=4)
    context = attrs.evolve(CONTEXT, fitted=options.fit(CONTEXT))
    network = Network(options, context)
    network.load_state_dict({name: torch.tensor(value) for name, value in context.fitted.items()})
    return options, context, network


@torch.no_grad()
def logits(network, user, item, reason):
    """Equations 1, 7, 10 and 12 with plain concatenations."""
    (a_gmf, a_mlp) = network.users.weight[user].chunk(2)
    (b_gmf, b_mlp) = network.items.weight[item].chunk(2)
    c_gmf, c_mlp = network.reasons.weight[reason].chunk(2)
    v = network.bucket_vectors.weight @ network.item_buckets[item]

    def mlp(head, left, right):
        return float(head.out((head.pair(left) + (0 if right is None else head.reason(right))).relu()))

    s_gmf = network.real_gmf(torch.cat([a_gmf * b_gmf, v]))
    s_mlp = network.real_mlp(torch.cat([network.matching(torch.cat([a_mlp, b_mlp])), v]))
    seen = torch.cat([c_mlp, network.reason_buckets[reason]]) if network.sees_reason else None
    return float(s_gmf @ c_gmf) + mlp(network.real, s_mlp, c_mlp), mlp(network.counter, v, seen)


def test_buckets_overlap_and_cover_the_ends():
    weights = bucket_weights(np.array([1, 10, 100, 0]), 10, 0.15).numpy()
    np.testing.assert_allclose(weights[0], [0.375, 0.125] + [0] * 8, atol=1e-6)
    np.testing.assert_allclose(weights[1], [0, 0, 0, 0.125, 0.375, 0.375, 0.125, 0, 0, 0], atol=1e-6)
    np.testing.assert_allclose(weights[2], weights[0, ::-1], atol=1e-6)
    np.testing.assert_array_equal(weights[3], weights[0])


def test_the_loss_is_cross_entropy_on_real_and_corrupted_triples(fitted):
    network = fitted[2]
    whole = Sampler(CONTEXT, 2).draw(np.random.default_rng(0))
    batch = type(whole)(*(part[:12] for part in attrs.astuple(whole)))
    losses = np.zeros(2)
    positives = 0
    for at in range(12):
        pairs = list(zip(batch.users[at], batch.items[at], strict=True))
        real = [(*pairs[0], reason) for reason in batch.reasons[at, :3]]
        fake = [(*pair, reason) for pair in pairs[1:] for reason in batch.reasons[at, :3]]
        fake += [(*pairs[0], reason) for reason in batch.other_reasons[at, :6]]
        assert len(set(real) & TRIPLES) == 3
        positives += 3
        losses += sum(np.logaddexp(0, -np.array(logits(network, *triple))) for triple in real)
        losses += sum(np.logaddexp(0, logits(network, *triple)) for triple in fake if triple not in TRIPLES)
    assert joint_loss(network, batch, 0.3).item() == pytest.approx(losses @ [1, 0.3] / positives, rel=1e-4)


@pytest.mark.parametrize(("grounded", "penalty"), [(False, 0), (True, 0), (True, 2.0)])
@pytest.mark.parametrize("cells", [1, 1 << 15])
def test_selection_is_equation_16(fitted, grounded, penalty, cells, monkeypatch):
    monkeypatch.setattr(inference, "_SCORES_AT_ONCE", cells)
    monkeypatch.setattr(inference, "_REASONS_AT_ONCE", 7)
    options, context, network = fitted
    options = attrs.evolve(options, beta=2, grounded=grounded, repeat_penalty=penalty, count=3, **PLAIN)
    given = {(item, reason) for _, item, reason in TRIPLES}
    asked = slates()[:5]
    for slate, chosen in zip(asked, options.choose(asked, context), strict=True):
        best = np.full(len(context.reasons), -np.inf)
        for item in slate.candidates:
            scores = {
                reason: np.dot(logits(network, slate.user, item, reason), [1, -2])
                for reason in range(len(best))
                if (item, reason) in given or not grounded
            }
            for place, reason in enumerate(sorted(scores, key=scores.get, reverse=True)):
                best[reason] = max(best[reason], scores[reason] - penalty * place)
        assert chosen.tolist() == np.argsort(-best)[:3].tolist()


def test_raising_beta_makes_reasons_less_common_but_as_printed_cannot_for_one_item(fitted):
    options, context, _ = fitted
    single = [
        attrs.evolve(slate, candidates=slate.candidates[:1], scores=slate.scores[:1]) for slate in slates()
    ]
    chosen = [attrs.evolve(options, beta=beta, count=1).choose(single, context) for beta in (0, 1, 10)]
    commonness = [context.reasons.commonness[np.concatenate(reasons)].mean() for reasons in chosen]
    if options.variant == "paper":
        assert commonness[0] == commonness[1] == commonness[2]
    else:
        assert commonness[0] >= commonness[1] >= commonness[2] < commonness[0] / 3


def test_training_repeats_and_leaves_torch_s_generator_alone():
    options = attrs.evolve(SMALL, steps=3)
    state = torch.get_rng_state()
    first, again, other = (options.fit(attrs.evolve(CONTEXT, seed=seed)) for seed in (1, 1, 2))
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not np.array_equal(first["users.weight"], other["users.weight"])
    assert torch.equal(state, torch.get_rng_state())


def test_neighbour_scores_sum_the_walks():
    slate = slates()[3]
    histories = [set(DATA.train.of(user)) for user in range(DATA.n_users)]
    expected = [
        sum(
            1 / DATA.item_counts[start] / len(other)
            for start, other in itertools.product(slate.history, histories)
            if {start, item} <= other
        )
        / max(DATA.item_counts[item], 1) ** 0.3
        for item in slate.candidates
    ]
    np.testing.assert_allclose(neighbour_scores([slate], DATA)[0], expected, rtol=1e-5)
