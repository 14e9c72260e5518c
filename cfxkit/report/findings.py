"""What a run found, in plain words.

A winner is named only if it leads each of its rivals significantly. A control never wins, and neither does a
method whose explanations seldom hold or were not checked. On holding, only methods that make the same kind of
claim are rivals.
"""

import statistics
from collections.abc import Sequence

from attrs import evolve, frozen

from cfxkit.components.records import EVERYONE, LIST_LENGTH, MODEL_PREFIX
from cfxkit.report import glossary
from cfxkit.report.grids import defined_tests, format_number, format_p, is_significant
from cfxkit.results.claims import ClaimKind, claim_kinds, items_explained
from cfxkit.results.records import Comparison, Explanation, Run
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


_HOLDING = "caused_rate"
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
    if not _values(run, _HOLDING) and not _values(run, _RANKING.metric):
        rates = _values(run, "found_rate")
        shares = ", ".join(f"“{method}” for {share:.1%}" for method, share in rates.items())
        sources = f"Of the {_counted(run)}, an explanation came from {shares}."
        found.append(Finding("Nothing here was tested for truth.", sources))
    kinds = claim_kinds(run)
    supporting = [method for method, kind in kinds.items() if kind.aims == ("support",)]
    found += [_support(run, method, define=method == supporting[0]) for method in supporting]
    found += _noise(run)
    found += _holding(run, kinds)
    for question in (_FIT, _RANKING):
        entrants = _entrants(run, question)
        if entrants:
            found.append(_answer(run, question, entrants))
    return found


def _counted(run: Run) -> str:
    """What the rates of counterfactual methods are shares of."""
    return "recommendations" if items_explained(run) > 1 else "users"


def _support(run: Run, method: str, define: bool) -> Finding:
    rows = [row for row in run.explanations if isinstance(row, Explanation) and row.method == method]
    asked = [row for row in rows if row.recommended is not None]
    explained = [row for row in asked if row.status == "found" and row.holds is not False]
    share = len(explained) / len(asked)
    verdict = f"“{method}” explains {len(explained):,} of {len(asked):,} recommendations ({share:.1%})."

    sentences = _falls(explained)
    enough = _values(run, "enough_rate").get(method)
    if enough is not None:
        certainty = "" if any(row.evidence == "exact" for row in asked) else "probably "
        sentences.append(f"The cited items are {certainty}enough by themselves in {enough:.1%} of its sets.")
    thin = _values(run, "thin_rate").get(method)
    if thin is not None:
        sentences.append(f"The evidence is thin in {thin:.1%} of its sets.")
    chance = _values(run, "random_rate").get(method)
    if chance is not None:
        sentences.append(f"As a control, removing random items lowers {chance:.1%} of the scores.")
    terms = (
        "A recommendation counts as explained if items are cited for it and no check contradicts that its "
        "score falls without them. The cited items are enough if, as the user's whole history, they would "
        f"put it in the top {LIST_LENGTH} or keep its rank. Evidence is thin if few users link them to it."
    )
    return Finding(verdict, " ".join(sentences), terms if define else "")


def _falls(explained: Sequence[Explanation]) -> list[str]:
    ranks = [(row.rank, row.rank_without) for row in explained if row.rank and row.rank_without]
    if not ranks:
        return []
    places = statistics.median_low(after - before for before, after in ranks)
    fall = f"falls {places:,} {'place' if places == 1 else 'places'}" if places > 0 else "does not fall"
    sentence = f"Without the cited items, the median recommendation {fall}"
    left = [after > LIST_LENGTH for before, after in ranks if before <= LIST_LENGTH]
    if left:
        sentence += f", and {statistics.mean(left):.1%} leave the top {LIST_LENGTH}"
    if any(row.holds is None for row in explained):
        sentence += ", by an unchecked estimate"
    elif any(row.evidence == "retrained" for row in explained):
        sentence += ", training noise included"
    return [f"{sentence}."]


def _noise(run: Run) -> list[Finding]:
    """It is a property of the recommender, so it is taken from the method that had most items checked."""
    rates = [row for row in run.metrics if (row.metric, row.cohort) == ("displaced_rate", EVERYONE) and row.n]
    if not rates:
        return []
    rate = max(rates, key=lambda row: row.n)
    return [
        Finding(
            f"Training noise alone displaces {rate.value:.1%} of first recommendations.",
            "They lose first place when the model is fine-tuned with their user's history left whole, which "
            f"is the placebo. This is among the {rate.n:,} that were checked for “{rate.method}”.",
        )
    ]


def _holding(run: Run, kinds: dict[str, ClaimKind]) -> list[Finding]:
    """A finding for each kind of claim."""
    checked = list(dict.fromkeys(kinds[method] for method in _values(run, _HOLDING)))
    claimed = [kind for kind in checked if kind.aims]
    found = []
    for kind in checked:
        if claimed and not kind.aims:
            silent = [method for method in _values(run, _HOLDING) if kinds[method] == kind]
            found += [Finding(f"“{method}” found no set, so it makes no claim.") for method in silent]
            continue
        among = f", among the methods which claim that {kind}" if len(claimed) > 1 else ""
        question = _Question(
            metric=_HOLDING,
            higher_is_better=True,
            winner=f"holds most often{among}",
            no_winner=f"No method wins on how often it holds{among}",
            value=f"holds for {{}} of {_counted(run)}",
            terms=f"Such an explanation holds if, without its set, {kind}, and the same check with the "
            "history left whole does not show that.",
        )
        entrants = [entrant for entrant in _entrants(run, question) if kinds[entrant.method] == kind]
        # A lone method that claims support has had a finding of its own.
        if len(entrants) > 1 or kind.aims != ("support",):
            found.append(_answer(run, question, entrants))
    if len(claimed) > 1:
        found.append(
            Finding(
                "Methods whose claims differ in kind are not ranked against each other on holding.",
                "A weaker claim holds more easily.",
            )
        )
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
    holding = _values(run, _HOLDING)
    entrants = []
    for method, value in _values(run, question.metric).items():
        barred = ""
        if method in controls:
            barred = "a control"
        elif question.needs_holding and method not in holding:
            barred = "not checked"
        elif question.needs_holding and holding[method] < _LEAST_SHARE_HOLDING:
            barred = f"holding for under half of {_counted(run)}"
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
        half = f"half of the {_counted(run)}"
        verdict = f"{question.no_winner}, as none is known to hold for {half}, controls aside."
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
    if not entrant.barred or (question.metric == _HOLDING and entrant.barred != "a control"):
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
