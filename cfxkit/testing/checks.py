"""Checks for components of any kind, and for those that propose or choose sets."""

import io
import pickle

import attrs
import cloudpickle
import numpy as np

from cfxkit.components.context import Context
from cfxkit.components.records import Given, Outcome, Proposal, Ranking
from cfxkit.engine.verdicts import verdicts
from cfxkit.models.checks import ExactCheck
from cfxkit.testing.rig import Rig, Subject, require_alike
from cfxkit.testing.samples import model_of

_METRICS = ("bias-metric", "quality-metric")


def answers_are_valid(subject: Subject) -> None:
    """Its answers pass the checks that a run makes, also for a user with a single item."""
    for rig in subject.rigs():
        rig.answers(rig.context(), rig.inputs())


def does_something(subject: Subject) -> None:
    """It finds, chooses, ranks or measures something for somebody."""
    for rig in subject.rigs():
        if not any(map(_is_something, rig.answers(rig.context(), rig.inputs()))):
            raise AssertionError("It found or measured nothing. If it needs other data, pass that as data=.")


def _is_something(answer: object) -> bool:
    if isinstance(answer, Proposal):
        return bool(answer.candidates)
    if isinstance(answer, Ranking):
        return bool(answer.items)
    if isinstance(answer, Given):
        return bool(answer.sentences)
    if isinstance(answer, np.ndarray):
        return bool(np.isfinite(answer).any())
    return answer is not None and not (isinstance(answer, tuple) and not answer)


def is_deterministic(subject: Subject) -> None:
    """The same seed gives the same answers."""
    first, second = ([rig.answers(rig.context(), rig.inputs()) for rig in subject.rigs()] for _ in range(2))
    require_alike(
        first, second, "Its answers changed. Draw from context.rng, and keep no state between calls."
    )


def is_batch_independent(subject: Subject) -> None:
    """A user's answer does not depend on who else is in the batch, or on their order."""
    advice = "Draw from context.rng(user), or set whole_run = True if users must be worked on together."
    for rig in subject.rigs():
        if rig.component.registration.kind not in _METRICS and rig.component.whole_run:
            continue
        context = rig.context()
        inputs = rig.inputs()
        together = rig.answers(context, inputs)
        backwards = rig.answers(context, [column[::-1] for column in inputs])
        require_alike(together, backwards[::-1], f"Its answers depend on the order of the users. {advice}")
        if not rig.component.implements("summarise"):  # such a metric describes the users as a group
            alone = [
                rig.answers(context, [[part] for part in entry])[0] for entry in zip(*inputs, strict=True)
            ]
            require_alike(together, alone, f"A user's answer depends on the others in the batch. {advice}")


def leaves_inputs_unchanged(subject: Subject) -> None:
    """It writes to none of its arguments, nor to the data."""
    for rig in subject.rigs():
        data = _state(rig.shared)
        context = rig.context()
        inputs = rig.inputs()
        before = _snapshot([inputs, context.reasons.vectors])
        answer = getattr(subject.instance, rig.method)(*inputs, context)
        if rig.method == "read":
            list(answer)
        if data != _state(context) or before != _snapshot([inputs, context.reasons.vectors]):
            raise AssertionError("It changed an array that it was given. Copy before sorting or writing.")


def can_go_to_a_worker(subject: Subject) -> None:
    """It can be sent to another process."""
    try:
        cloudpickle.loads(cloudpickle.dumps(subject.instance))
    except Exception as error:
        raise AssertionError(
            f"It cannot be pickled: {error}. Open such things inside its methods."
        ) from error


def removes_only_removable_items(subject: Subject) -> None:
    """Its sets keep to what filters left, be that half of the history, one item or none."""
    for rig in subject.rigs():
        context = rig.context()
        for kept in (slice(0, None, 2), slice(1, None, 2), slice(-1, None), slice(0)):
            queries = rig.queries(rig.component.depth)
            narrowed = [
                attrs.evolve(query, removable=np.isin(query.history, query.history[kept]))
                for query in queries
            ]
            inputs = rig.inputs(narrowed)
            if inputs[0]:
                rig.answers(context, inputs)


def exact_claims_are_true(subject: Subject) -> None:
    """A set that it marks as checked exactly does change the recommendation."""
    for rig in subject.rigs():
        if rig.shared.has("what-if"):
            _check_exact_claims(rig)


def _check_exact_claims(rig: Rig) -> None:
    inputs = rig.inputs()
    outcomes = []
    for query, answer in zip(inputs[0], rig.answers(rig.context(), inputs), strict=True):
        claims = answer.candidates if isinstance(answer, Proposal) else filter(None, [answer])
        above = tuple(query.above.tolist())
        outcomes += [
            Outcome(query.user, "found", query.recommended, claim, above=above)
            for claim in claims
            if claim.evidence == "exact" and claim.holds and claim.aim
        ]
    check = ExactCheck(model_of(rig.shared), rig.shared.eligibility)
    for outcome, verdict in zip(outcomes, verdicts(check, outcomes) if outcomes else [], strict=True):
        if not verdict.caused or (outcome.claim.comes_first and not verdict.top1):
            raise AssertionError(f"For user {outcome.user}, the model does not bear out {outcome.chosen}.")


def _snapshot(value: object) -> bytes:
    content = io.BytesIO()
    pickler = pickle.Pickler(content)
    pickler.fast = True  # no memo, so that only the content counts
    pickler.dump(value)
    return content.getvalue()


def _state(context: Context) -> bytes:
    data = context.data
    return _snapshot(
        [data.to_bytes(), data.popularity, data.item_counts, data.history_popularity, data.train.lengths]
    )
