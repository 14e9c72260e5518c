from pathlib import Path

import numpy as np
import pytest
from attrs import evolve, frozen
from samples import dataset, from_histories, taste_log
from scipy import stats
from scipy.spatial.distance import jensenshannon

import cfxkit
from cfxkit import Candidate, Context, Explanation, Outcome
from cfxkit.report.position_figures import group_points
from cfxkit.results.statistics import Resampler, mcnemar_p, only_mean
from cfxkit_popularity.cohorts import Blockbuster, Niche
from cfxkit_popularity.metrics import Epd, Pds, Pjs

DATA = dataset(taste_log())
CONTEXT = Context(DATA)


def outcome(user, removed):
    return Outcome(user, "found", 0, Candidate(tuple(removed)))


OUTCOMES = [outcome(user, DATA.train.of(user)[: 1 + user % 4]) for user in range(0, 60, 2)]


def histograms(bins):
    histories = np.concatenate([DATA.popularity[DATA.train.of(row.user)] for row in OUTCOMES])
    sets = np.concatenate([DATA.popularity[list(row.chosen.removed)] for row in OUTCOMES])
    counts, edges = np.histogram(histories, bins)
    return counts / len(histories), np.histogram(sets, edges)[0] / len(sets)


def value(metric, outcomes):
    return metric.summarise(metric.per_user(outcomes, CONTEXT).mean(0))


def test_epd_is_the_squared_gap_of_mean_popularities():
    expected = [
        (DATA.popularity[list(row.chosen.removed)].mean() - DATA.popularity[DATA.train.of(row.user)].mean())
        ** 2
        for row in OUTCOMES
    ]
    np.testing.assert_allclose(Epd().per_user(OUTCOMES, CONTEXT), expected)


@pytest.mark.parametrize("bins", [3, 10])
def test_pds_and_pjs_compare_pooled_histograms(bins):
    histories, sets = histograms(bins)
    assert value(Pds(bins), OUTCOMES) == pytest.approx(((histories - sets) ** 2 / (sets + 1e-10)).sum())
    assert value(Pjs(bins), OUTCOMES) == pytest.approx(jensenshannon(histories, sets, base=2))


def test_pds_has_a_caveat_only_where_a_bin_is_empty():
    whole = [outcome(user, DATA.train.of(user)) for user in range(9)]
    assert value(Pds(), whole) == 0
    assert Pds().caveat(Pds().per_user(whole, CONTEXT).mean(0)) is None
    assert value(Pds(), OUTCOMES[:1]) > 1e7
    assert "cannot rank" in Pds().caveat(Pds().per_user(OUTCOMES[:1], CONTEXT).mean(0))


def test_cohorts_are_the_outer_fifths_most_extreme_first():
    popular = set(sorted(range(DATA.n_items), key=lambda item: -DATA.item_counts[item])[:9])
    shares = np.array([np.mean([item in popular for item in DATA.train.of(user)]) for user in range(60)])
    np.testing.assert_allclose(shares[Niche().members(CONTEXT)], np.sort(shares)[:12])
    np.testing.assert_allclose(shares[Blockbuster().members(CONTEXT)], np.sort(shares)[::-1][:12])


def test_the_interval_is_scipys_percentile_bootstrap():
    values = np.random.default_rng(0).exponential(size=300)
    expected = stats.bootstrap([values], np.mean, method="percentile", random_state=0).confidence_interval
    assert Resampler(1).interval(values[:, None]) == pytest.approx((values.mean(), *expected), abs=0.015)


def test_paired_tests_agree_with_scipy():
    rng = np.random.default_rng(0)
    first = rng.normal(0, 10, (200, 1))
    second = first + rng.normal(0.1, 1, (200, 1))
    expected = stats.ttest_rel(first[:, 0], second[:, 0])
    assert Resampler(0).permutation_p(first, second, only_mean) == pytest.approx(expected.pvalue, abs=0.04)
    assert Resampler(0).permutation_p(first, first, only_mean) == 1
    assert Resampler(0).difference(first, second, only_mean)[1:] == pytest.approx(
        expected.confidence_interval(), abs=0.03
    )
    wins, losses = np.repeat([[1, 0, 1, 0], [0, 1, 1, 0]], [12, 4, 30, 30], axis=1)
    assert mcnemar_p(wins, losses) == pytest.approx(stats.binomtest(4, 16).pvalue)
    assert mcnemar_p(wins, wins) == 1


@frozen
class Ratio:
    """Undefined where no user has a large ID, as in the cohort below."""

    numerator: float

    def per_user(self, outcomes, context):
        large = [context.data.user_ids[row.user] >= "u3" for row in outcomes]
        return np.column_stack([[self.numerator * len(row.removed) for row in outcomes], large])

    def summarise(self, means):
        return means[..., 0] / means[..., 1]


@frozen
class SmallIds:
    name = "small"

    def members(self, context):
        return np.flatnonzero(np.array(context.data.user_ids) < "u3")


@pytest.mark.parametrize("numerator", [0.0, 1.0], ids=["nan", "infinite"])
def test_a_metric_that_is_undefined_in_a_cohort_has_no_value_and_no_test(pipeline, numerator):
    pipeline["recommender"] = "ease"
    pipeline["users"] = {"cohorts": [SmallIds()], "others": True}
    pipeline["methods"] = {
        f"top{size}": {"generator": {"use": "top-popular", "size": size}} for size in (1, 2)
    }
    pipeline["evaluate"]["metrics"] = [Ratio(numerator)]
    run = cfxkit.run(pipeline)
    undefined = run.metric("top2", "Ratio", "small")
    assert (undefined.value, undefined.low, undefined.high) == (None, None, None)
    assert [test.cohort for test in run.comparisons if test.metric == "Ratio"] == ["all"]
    large = sum(user >= "u3" for user in DATA.user_ids)
    assert run.metric("top2", "Ratio").value == pytest.approx(numerator * 2 * 60 / large)

    # cfxkit 0.3.0 stored such a test, with no difference but with a p-value.
    stored = cfxkit.Comparison("top2", "top1", "small", "Ratio", None, None, None, 0.001, 23, "permutation")
    cfxkit.export(evolve(run, comparisons=[stored]), "files")
    assert "Ratio" not in Path("files/comparisons.csv").read_text("utf-8")
    assert f"top2,Ratio,,,,{60 - large},\n" in Path("files/methods-small.csv").read_text("utf-8")


def test_undefined_resamples_give_no_interval_and_no_evidence():
    ratio = Ratio(1).summarise
    first = np.array([[1.0, 1], [1, 0]])
    assert Resampler(0).interval(first, ratio) == (2, None, None)
    assert Resampler(0).difference(first, 2 * first, ratio) == (0, None, None)
    # Swapping one of the two users gives 0/0, and swapping both or neither gives the observed difference.
    assert Resampler(0).permutation_p(np.array([[1.0, 1], [0, 0]]), np.array([[0.0, 0], [3, 1]]), ratio) == 1
    assert Resampler(0).permutation_p(first[1:], first[:1], ratio) is None


def test_figure_points_are_position_and_popularity():
    data = from_histories({"a": "wxyz", "b": "wx", "c": "w", "d": "w"})
    rows = [
        Explanation.of(outcome(0, removed), method, "all", data)
        for method, removed in (("head", [0]), ("middle", [0, 1]), ("tied tail", [3]))
    ]
    points = {method: found.tolist() for method, found in group_points(rows, data)["all"].items()}
    assert points == {"head": [[0, 1]], "middle": [[0.5 / 3, 0.75]], "tied tail": [[2.5 / 3, 0.25]]}
