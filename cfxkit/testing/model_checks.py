"""Checks for recommenders: each capability must agree with the model's own scores."""

import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from cfxkit.base.arrays import Floats, Indices
from cfxkit.data.dataset import Dataset
from cfxkit.data.eligibility import Eligibility
from cfxkit.engine.guards import fit_model, load_model
from cfxkit.models.model import Model
from cfxkit.models.retraining import Retraining
from cfxkit.testing.rig import Subject, alike, require_alike

_LEAST_AGREEMENT = 0.75
_RETRAINING_STEPS = 10
_PICKLE_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))


def scores_are_batch_independent(subject: Subject) -> None:
    """A user's scores and influences are the same alone, and any shortcut gives the same scores."""
    model, data, users = _fitted(subject)
    scores = model.score(users)
    require_alike(
        scores, np.vstack([model.score(one) for one in users[:, None]]), "Scores depend on the batch."
    )
    eligibility = Eligibility(data)
    items, best = model.top_items(users, 2, eligibility)
    require_alike(Model.top_items(model, users, 2, eligibility)[1], best, "top_items differs from score.")
    require_alike(
        np.take_along_axis(scores, items, 1),
        model.score_items(users, items),
        "score_items differs from score.",
    )
    ranks = Model.rank_of(model, users, items[:, 1], eligibility)
    require_alike(ranks, model.rank_of(users, items[:, 1], eligibility), "rank_of differs from score.")
    if subject.offers("influence"):
        alone = [
            model.influence(user, pair)[0] for user, pair in zip(users[:, None], items[:, None], strict=True)
        ]
        require_alike(model.influence(users, items), alone, "Influences depend on the batch.")


def saved_model_scores_alike(subject: Subject) -> None:
    """`load` restores what `save` wrote, which is no pickle."""
    model, data, users = _fitted(subject)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        model.save(Path(folder))
        for file in Path(folder).rglob("*"):
            if file.is_file() and _is_pickle(file):
                raise AssertionError(
                    f"{file.name} is a pickle, which runs code when loaded. Use cfxkit.pack."
                )
        loaded = load_model(next(subject.rigs()).component, data, Path(folder))
        require_alike(model.score(users), loaded.score(users), "The loaded model scores differently.")


def what_if_agrees_with_scoring(subject: Subject) -> None:
    """An unedited history scores as its user does, and an edited one as that shorter history does."""
    model, data, users = _fitted(subject)
    for user, scores in zip(users, model.score(users), strict=True):
        history = data.train.of(user)
        kept = np.stack([np.ones(len(history), bool), np.arange(len(history)) % 2 == 0])
        whole, edited = model.what_if(history, kept)
        require_alike(scores, whole, "what_if on a whole history differs from score.")
        shorter = model.what_if(history[kept[1]], kept[:1, kept[1]])[0]
        require_alike(shorter, edited, "what_if on an edit differs from what_if on the shorter history.")


def gradient_agrees_with_scoring(subject: Subject) -> None:
    """`soft_scores` of a whole history are its user's scores, and have a gradient."""
    import torch

    model, data, users = _fitted(subject)
    shares = torch.from_numpy(data.train.matrix(data.n_items)[users].toarray()).requires_grad_()
    if not (scores := model.soft_scores(shares)).requires_grad:
        raise AssertionError("soft_scores cannot be differentiated by the shares.")
    require_alike(model.score(users), scores.detach().numpy(), "soft_scores differs from score.")


def influence_agrees_with_refit(subject: Subject) -> None:
    """Each user's strongest influences have the sign of the real effect: by what-if, or else by a refit."""
    model, data, users = _fitted(subject)
    items = model.top_items(users, 2, Eligibility(data))[0]
    agreeing = []
    for user, pair, influence in zip(users, items, model.influence(users, items), strict=True):
        for item, values in zip(pair, influence, strict=True):
            strongest = int(np.abs(values).argmax())
            before, after = _with_and_without(subject, model, data, user, strongest)[:, item]
            agreeing.append(np.sign(values[strongest]) == np.sign(before - after))
    share = np.mean(agreeing)
    if share < _LEAST_AGREEMENT:
        raise AssertionError(
            f"Only {share:.0%} have the right sign. Influence is the score now minus the score without."
        )


def refit_changes_only_its_users(subject: Subject) -> None:
    """A refit responds to the removal, and leaves both the model and the other users as they were."""
    model, data, users = _fitted(subject)
    before = model.score(users).copy()
    chosen = users[-1:]
    whole, edited = (
        model.refit(chosen, [removed]).score(users)
        for removed in ((), data.train.of(chosen[0])[::2].tolist())
    )
    require_alike(before, model.score(users), "refit changed the model itself. It must return a copy.")
    require_alike(before[:-1], edited[:-1], "refit changed the scores of other users.")
    if alike(whole[-1], edited[-1]):
        raise AssertionError("refit gives the same scores whatever is removed.")


def retrainings_are_independent(subject: Subject) -> None:
    """A retraining responds to the removal, leaves the model as it was, and is the same beside others."""
    model, data, users = _fitted(subject)
    before = model.score(users).copy()
    plans = [Retraining(0, rows) for rows in (users[:0], data.train.rows(users)[0][::2])]

    def retrained(together: list[Retraining]) -> list[Floats]:
        weights = model.retrained_weights(together, _RETRAINING_STEPS, False)
        return [copy.score(users) for copy in map(model.with_weights, weights, together)]

    whole, edited = retrained(plans)
    require_alike(before, model.score(users), "retrain changed the model itself. It must return copies.")
    require_alike([edited], retrained(plans[1:]), "A retraining depends on more than its own plan and seed.")
    if np.array_equal(whole, edited):
        raise AssertionError("retrain gives the same scores whatever is removed.")


def _fitted(subject: Subject) -> tuple[Any, Dataset, Indices]:
    rig = next(subject.rigs())
    return fit_model(rig.component, rig.shared), rig.shared.data, np.array(rig.users)


def _with_and_without(subject: Subject, model: Any, data: Dataset, user: int, place: int) -> Floats:
    """[2, all items]"""
    history, users = data.train.of(user), np.array([user])
    if subject.offers("what-if"):
        return np.asarray(model.what_if(history, np.arange(len(history)) != np.array([[-1], [place]])))
    return np.vstack([model.refit(users, [removed]).score(users) for removed in ([], [history[place]])])


def _is_pickle(file: Path) -> bool:
    if zipfile.is_zipfile(file):  # as torch.save writes
        with zipfile.ZipFile(file) as archive:
            return any(name.endswith(".pkl") for name in archive.namelist())
    content = file.read_bytes()
    return content.startswith(_PICKLE_STARTS) and content.endswith(b".")
