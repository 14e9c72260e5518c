"""What a run found, in plain words.

A winner is named only if it leads each of its rivals significantly. A control never wins, and neither does a
method whose explanations seldom hold or were not checked.
"""

from collections.abc import Sequence

from attrs import evolve, frozen

from cfxkit.components.records import EVERYONE, MODEL_PREFIX
from cfxkit.report import glossary
from cfxkit.report.grids import defined_tests, format_number, format_p, is_significant
from cfxkit.results.records import Comparison, Run
from cfxkit.results.statistics import Resampler, compare_users

_LEAST_SHARE_HOLDING = 0.5
_POPULARITY = f"{MODEL_PREFIX}popularity"


@frozen
class Finding:
    verdict: str
    values: str = ""
    terms: str = ""
    """Definitions of the terms that the finding uses."""

    def __str__(self) -> str:
        return " ".join(part for part in (self.verdict, self.values, self.terms) if part)


@frozen
class _Question:
    metric: str
    higher_is_better: bool
    winner: str
    """What is said of the winner."""
    no_winner: str
    value: str
    """What is said of each method, with `{}` for its value."""
    terms: str
    needs_holding: bool = True
    """Whether only methods whose explanations mostly hold can win."""
    must_beat_all: bool = True
    """Whether the winner must also lead those that cannot win."""


_TRUTH = _Question(
    metric="caused_rate",
    higher_is_better=True,
    winner="holds most often",
    no_winner="No method wins on how often it holds",
    value="holds for {} of users",
    terms="An explanation holds if removing its set makes the replacement overtake the recommendation, and "
    "the same check with the history left whole does not.",
)
_FIT = _Question(
    metric="epd",
    higher_is_better=False,
    winner="fits users' taste for popular items best, among the methods that mostly hold",
    no_winner="No method wins on fitting users' taste for popular items",
    value="has an epd of {}",
    terms="The epd is the squared gap between the popularity of a set and of its user's history, so lower is "
    "better. Larger sets lower it by themselves.",
    # Random items of a history fit it well and explain nothing, so they need not be beaten here.
    must_beat_all=False,
)
_RANKING = _Question(
    metric="hit@1",
    higher_is_better=True,
    winner="ranks best",
    no_winner="No method wins on ranking",
    value="has a hit@1 of {}",
    terms="Hit@1 is the share of users who went on to choose the item ranked first, so higher is better.",
    needs_holding=False,
)


@frozen
class _Entrant:
    method: str
    value: float
    barred: str
    """Why it cannot win; empty if it can."""

    @property
    def name(self) -> str:
        if self.method == _POPULARITY:
            return "Popularity alone"
        if self.method.startswith(MODEL_PREFIX):
            return "The recommender itself"
        return f"“{self.method}”"


def findings(run: Run) -> list[Finding]:
    found = []
    if not _values(run, _TRUTH.metric) and not _values(run, _RANKING.metric):
        rates = _values(run, "found_rate")
        shares = ", ".join(f"“{method}” for {share:.1%}" for method, share in rates.items())
        found.append(
            Finding("Nothing here was tested for truth.", f"Of the users, an explanation came from {shares}.")
        )
    for question in (_TRUTH, _FIT, _RANKING):
        entrants = _entrants(run, question)
        if entrants:
            found.append(_answer(run, question, entrants))
    return found


def _values(run: Run, metric: str) -> dict[str, float]:
    """By method, for all users."""
    return {
        row.method: row.value
        for row in run.metrics
        if row.metric == metric and row.cohort == EVERYONE and row.value is not None
    }


def _entrants(run: Run, question: _Question) -> list[_Entrant]:
    """Best first."""
    controls = glossary.controls(run) | {_POPULARITY}
    holding = _values(run, _TRUTH.metric)
    entrants = []
    for method, value in _values(run, question.metric).items():
        barred = ""
        if method in controls:
            barred = "a control"
        elif question.needs_holding and method not in holding:
            barred = "not checked"
        elif question.needs_holding and holding[method] < _LEAST_SHARE_HOLDING:
            barred = "holding for under half of users"
        entrants.append(_Entrant(method, value, barred))
    return sorted(entrants, key=lambda entrant: entrant.value, reverse=question.higher_is_better)


def _answer(run: Run, question: _Question, entrants: Sequence[_Entrant]) -> Finding:
    contenders = [entrant for entrant in entrants if not entrant.barred]
    leader = contenders[0] if contenders else entrants[0]
    others = [entrant for entrant in entrants if entrant is not leader]
    if not others:
        return Finding(f"{leader.name} {_standing(run, question, leader)}.", terms=question.terms)
    tests = {other: _test(run, question.metric, leader.method, other.method) for other in others}
    beaten = [other for other in others if _leads(question, tests[other])]
    rivals = others if question.must_beat_all else contenders[1:]
    methods = [entrant for entrant in entrants if not entrant.method.startswith(MODEL_PREFIX)]

    if not contenders:
        verdict = f"{question.no_winner}, as none is known to hold for half of the users, controls aside."
    elif not rivals:
        verdict = f"{question.no_winner}, as only {leader.name} qualifies."
    elif all(rival in beaten for rival in rivals):
        verdict = f"{leader.name} {question.winner}."
    elif all(method in beaten for method in methods):
        verdict = f"{leader.name} ranks better than every method."
    else:
        verdict = f"{question.no_winner}, as none leads all its rivals significantly."

    sentences = [f"{_introduced(question, leader)} {_standing(run, question, leader)}."]
    for other in others:
        difference = _difference(question, tests[other])
        sentences.append(f"{_introduced(question, other)} {_standing(run, question, other)}, {difference}.")
    return Finding(verdict, " ".join(sentences), question.terms)


def _introduced(question: _Question, entrant: _Entrant) -> str:
    # On truth, the value itself shows that a method seldom holds.
    if not entrant.barred or (question is _TRUTH and entrant.barred != "a control"):
        return entrant.name
    return f"{entrant.name} ({entrant.barred})"


def _standing(run: Run, question: _Question, entrant: _Entrant) -> str:
    standing = question.value.format(format_number(question.metric, entrant.value))
    sizes = _values(run, "size")
    if question is _FIT and entrant.method in sizes:
        standing += f" at {sizes[entrant.method]:.1f} items a set"
    return standing


def _test(run: Run, metric: str, leader: str, other: str) -> Comparison | None:
    """The leader minus the other. The run's test is used if it has one, so that the tables agree."""
    for test in defined_tests(run.comparisons):
        if (test.metric, test.cohort) != (metric, EVERYONE):
            continue
        if (test.method, test.baseline) == (leader, other):
            return test
        if (test.method, test.baseline) == (other, leader):
            return evolve(test, difference=-(test.difference or 0))
    first = run.by_user.columns.get((leader, metric))
    second = run.by_user.columns.get((other, metric))
    if first is None or second is None:
        return None
    return compare_users(metric, (leader, other), first, second, Resampler(run.manifest["config"]["seed"]))


def _leads(question: _Question, test: Comparison | None) -> bool:
    """Judged on the users who count for both, among whom the order may differ from that of the means."""
    if test is None or test.difference is None or not is_significant(test):
        return False
    return test.difference > 0 if question.higher_is_better else test.difference < 0


def _difference(question: _Question, test: Comparison | None) -> str:
    if test is None:
        return "and the difference was not tested"
    p = f"p = {format_p(test.p)}".replace("= <", "<")
    if not is_significant(test):
        return f"which is no significant difference ({p})"
    return f"which is significantly {'worse' if _leads(question, test) else 'better'} ({p})"
