"""What a run found, in plain words."""

from collections.abc import Iterator

from attrs import frozen

from cfxkit.config.pipeline import EVERYONE, MODEL_PREFIX
from cfxkit.evaluation.pairing import compare_users
from cfxkit.evaluation.resampling import Resampler
from cfxkit.report.grids import SIGNIFICANCE, format_number, format_p
from cfxkit.results import Run


@frozen
class _Question:
    metric: str
    higher_is_better: bool
    best: str
    """What to say of the method that leads, with `{}` for its value."""
    only: str


_QUESTIONS = (
    _Question(
        "caused_rate",
        True,
        "is most often true: its explanation holds for {} of users",
        "gives an explanation that holds for {} of users",
    ),
    _Question(
        "epd",
        False,
        "fits users' taste for popular items best, with an epd of {}",
        "has a popularity deviation (epd) of {}",
    ),
    _Question(
        "hit@1",
        True,
        "ranks best: the share of users who went on to choose its first item (hit@1) is {}",
        "ranks first an item that the user went on to choose with a frequency (hit@1) of {}",
    ),
)


def findings(run: Run) -> list[str]:
    values = {
        (row.method, row.metric): row.value
        for row in run.metrics
        if row.cohort == EVERYONE and row.value is not None
    }
    lines = [line for question in _QUESTIONS for line in _answer(question, run, values)]
    rates = {method: value for (method, metric), value in values.items() if metric == "found_rate"}
    if not any(metric in ("caused_rate", "hit@1") for _, metric in values):
        shares = ", ".join(f"{_quoted(method)} for {share:.1%}" for method, share in rates.items())
        lines.insert(
            0, f"Nothing here was tested for truth. Of the users, an explanation came from {shares}."
        )
    return lines


def _answer(question: _Question, run: Run, values: dict[tuple[str, str], float]) -> Iterator[str]:
    metric = question.metric
    own = {
        method: value
        for (method, name), value in values.items()
        if name == metric and not method.startswith(MODEL_PREFIX)
    }
    if not own:
        return
    best, *others = sorted(own, key=own.__getitem__, reverse=question.higher_is_better)

    def figure(method: str) -> str:
        size = (
            f" at {values[method, 'size']:.1f} items a set"
            if metric == "epd" and (method, "size") in values
            else ""
        )
        return format_number(metric, values[method, metric]) + size

    if tied := [method for method in others if own[method] == own[best]]:
        each = question.only.format(format_number(metric, own[best]))
        opening = f"{' and '.join(map(_quoted, [best, *tied]))} are level: each {each}."
    else:
        opening = f"{_quoted(best)} {(question.best if others else question.only).format(figure(best))}."
    baseline = run.manifest["config"]["evaluate"]["baseline"]
    behind = [method for method in others if method not in tied]
    references = [method for method, name in values if name == metric and method.startswith(MODEL_PREFIX)][:1]
    rivals = dict.fromkeys([*behind[:1], *[baseline] * (baseline in behind), *references])
    names = {rival: "The recommender itself" if rival in references else _quoted(rival) for rival in rivals}
    tests = [
        f"{name} has {figure(rival)}{_verdict(run, metric, best, rival)}." for rival, name in names.items()
    ]
    yield " ".join([opening, *tests])


def _verdict(run: Run, metric: str, best: str, rival: str) -> str:
    first, second = (run.by_user.columns.get((method, metric)) for method in (best, rival))
    test = next(
        (
            own
            for own in run.comparisons
            if ({own.method, own.baseline}, own.metric, own.cohort) == ({best, rival}, metric, EVERYONE)
        ),
        None,
    )
    if test is None and first is not None and second is not None:
        test = compare_users(metric, (best, rival), first, second, Resampler(run.manifest["config"]["seed"]))
    if test is None or test.p is None:
        return ", and the difference was not tested"
    p = f"p = {format_p(test.p)}".replace("= <", "<")
    return f", and the difference is {'' if test.p < SIGNIFICANCE else 'not '}significant ({p})"


def _quoted(method: str) -> str:
    return f"“{method}”"
