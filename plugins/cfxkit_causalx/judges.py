"""The CausalX paper's LLM judge. Its values are a model's labels, not people's."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from string import Template
from weakref import WeakKeyDictionary

import numpy as np
from attrs import frozen

from cfxkit import (
    LLM,
    Choice,
    Context,
    Dataset,
    Demand,
    Floats,
    Indices,
    InputError,
    Prompt,
    QualityMetric,
    ReasonOutcome,
    template_option,
)
from cfxkit_causalx.prompting import TYPICAL_REASONS, AsksAboutItems, numbered

_SUPPORT = """These reasons were given for recommending something to a person:
$reasons

The recommendation: $item

Do the reasons justify this recommendation?"""
_AGREEMENT = """These reasons are said to drive a person's choices:
$reasons

The person then chose $item and wrote this review:
$review

Do the reasons agree with the review?"""
_SCALE = "\nAnswer with one number: 1 for fully, 0 for partly, -1 if they conflict with it."
# A small model cannot keep to a scale of numbers, so its likeliest word is taken.
_WORDS = {"No": -1, "Partly": 0, "Yes": 1}
_WORD_SCALE = "\nAnswer Yes, Partly or No."
_GRADE = re.compile(r"(?<![\w.-])(-1|0|1)(?!\w|\.\d)")
_MOST_TOKENS = 40
_REVIEW_CHARACTERS = 2000
_MOST_CAUSES = 3
_CAUSES: WeakKeyDictionary[LLM, set[str]] = WeakKeyDictionary()
"""Why grades are missing. It is kept by the run's LLM, as a judge is frozen and may serve many runs."""


@frozen(kw_only=True, slots=False)
class _Judge(AsksAboutItems, QualityMetric):
    measures = "reasons"
    prompt: str

    @abstractmethod
    def subject(self, outcome: ReasonOutcome, data: Dataset) -> dict[str, str] | None:
        """The template's other values; None where there is nothing to judge."""

    def demand(self, users: Indices, context: Context) -> Demand:
        reviews = context.data.test_reviews or [""]
        text = Template(self.prompt).substitute(
            reasons=numbered(TYPICAL_REASONS),
            item=self.line(0, context.data),
            review="x" * min(_REVIEW_CHARACTERS, sum(map(len, reviews)) // len(reviews)),
        )
        return Demand.of(Prompt(text + _SCALE, _MOST_TOKENS), len(users))

    def note(self, context: Context) -> str:
        note = f"llm_ metrics are model-labelled by {context.llm.settings.model}, on a scale of -1 to 1."
        causes = sorted(_CAUSES.get(context.llm, ()))[:_MOST_CAUSES]
        if causes:
            note += f" Users without a grade are left out: {'; '.join(causes)}."
        return note

    def per_user(self, outcomes: Sequence[ReasonOutcome], context: Context) -> Floats:
        questions = {}
        for at, outcome in enumerate(outcomes):
            subject = self.subject(outcome, context.data) if outcome.reasons else None
            if subject:
                questions[at] = Template(self.prompt).substitute(reasons=numbered(outcome.reasons), **subject)
        grade = _likeliest_grades if context.llm.settings.is_local else _written_grades
        grades = np.full(len(outcomes), np.nan)
        grades[list(questions)] = grade(list(questions.values()), context.llm)
        return grades


@frozen(kw_only=True, slots=False)
class SupportJudge(_Judge):
    """Model-labelled, from -1 to 1: whether the reasons justify the first item of the ranking."""

    prompt: str = template_option(_SUPPORT, ["reasons", "item"])

    def subject(self, outcome: ReasonOutcome, data: Dataset) -> dict[str, str]:
        return {"item": self.line(outcome.ranking.items[0], data)}


@frozen(kw_only=True, slots=False)
class AgreementJudge(_Judge):
    """Model-labelled, from -1 to 1: whether the reasons agree with the user's review of a held-out item."""

    prompt: str = template_option(_AGREEMENT, ["reasons", "review"], ["item"])

    def validate(self, data: Dataset) -> None:
        super().validate(data)
        if not any(data.test_reviews):
            raise InputError(
                "llm_agreement needs reviews of test items. Name their column in data.columns.review."
            )

    def subject(self, outcome: ReasonOutcome, data: Dataset) -> dict[str, str] | None:
        """The best-ranked positive that has a review."""
        positives = np.array([item for item in outcome.ranking.items if item in outcome.positives], np.int64)
        for item, row in zip(positives, data.test.find(np.array(outcome.user), positives), strict=True):
            if review := data.test_reviews[row]:
                return {"item": self.line(item, data), "review": review[:_REVIEW_CHARACTERS]}
        return None


def _likeliest_grades(questions: list[str], llm: LLM) -> list[float]:
    words = list(_WORDS)
    grades: list[float] = []
    for scores in llm.likelihoods_of([Choice(text + _WORD_SCALE, words) for text in questions]):
        if scores is None:
            _CAUSES.setdefault(llm, set()).add("the prompt does not fit the model's context")
            grades.append(np.nan)
        else:
            grades.append(_WORDS[words[np.argmax(scores)]])
    return grades


def _written_grades(questions: list[str], llm: LLM) -> list[float]:
    grades = []
    for answer in llm.ask([Prompt(text + _SCALE, _MOST_TOKENS) for text in questions]):
        grade = read_grade(answer.text)
        if np.isnan(grade):
            _CAUSES.setdefault(llm, set()).add(answer.error or "the LLM's answer held no single grade")
        grades.append(grade)
    return grades


def read_grade(text: str) -> float:
    """NaN unless the answer has exactly one of the grades."""
    grades = set(_GRADE.findall(text.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")))
    return float(grades.pop()) if len(grades) == 1 else np.nan
