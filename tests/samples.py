"""Small logs and models for tests."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch

import cfxkit
from cfxkit.base.progress import Progress
from cfxkit.data.prepare import prepare
from cfxkit.engine.targets import TopItems
from cfxkit.llm.client import LLMs
from cfxkit.llm.settings import LLMSettings
from cfxkit.models.retraining import Retrainer, RetrainSettings
from cfxkit.testing import small_items, small_log
from cfxkit.testing.samples import TOPICS
from cfxkit_datasets.sources import Table
from cfxkit_recbole.compat import build_neumf
from cfxkit_recbole.neumf import NeuMF
from cfxkit_recbole.neumf.model import NeuMFModel
from cfxkit_recbole.neumf.network import Network

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
HOSTILE = "=<script>alert(1)</script><img src=x onerror=alert(2)> [bold red]x[/] \x1b[2J $\\frac$ :smile:"
HOSTILE_NAME = "=<i>$_^$[/b]\\input{x}%"
taste_log, taste_items = small_log, small_items


def odd_log():
    """With users who have one item, all of them, all but i0, and all but two."""
    items = [f"i{item}" for item in range(45)]
    odd = {"one": items[:1], "all": items, "nearly": items[1:], "two left": items[2:]}
    rows = pd.DataFrame([(user, item) for user, own in odd.items() for item in own], columns=["user", "item"])
    return pd.concat([taste_log(), rows.assign(rating=3, timestamp=0)])


def dataset(frame, **options):
    return prepare(Table(interactions=frame, **{"split": "leave-last", **options}))


def from_histories(histories, **options):
    """A dataset from each user's items."""
    rows = [(user, item) for user, items in histories.items() for item in items]
    return dataset(pd.DataFrame(rows, columns=["user", "item"]), **{"split": "none", **options})


def by_id(data, histories):
    return {
        name: [data.item_ids[item] for item in histories.of(user)] for user, name in enumerate(data.user_ids)
    }


def random_model(data, objective="bce", hidden=(6, 5), seed=0):
    """An untrained NeuMF with sizeable weights, as cfxkit's model and as RecBole's module."""
    options = NeuMF(objective=objective, embedding=3, hidden=hidden, weight_decay=0.01, negatives=2)
    module = build_neumf(data.n_users, data.n_items, 3, hidden, seed)
    generator = torch.Generator().manual_seed(seed)
    for weights in module.parameters():
        weights.data = 0.6 * torch.randn(weights.shape, generator=generator)
    state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    return NeuMFModel.of(Network.from_state(state), options, data), module


def as_function_of(module, side, index, users, items):
    """The pairs' logits as a function of one user's or item's vector, and that vector."""
    tables = {tower: getattr(module, f"{side}_{tower}_embedding").weight.detach() for tower in ("mf", "mlp")}
    users, items = torch.broadcast_tensors(torch.as_tensor(users) + 1, torch.as_tensor(items) + 1)

    def logits(vector):
        replaced = {
            f"{side}_{tower}_embedding.weight": table.index_put((torch.tensor(index + 1),), half)
            for (tower, table), half in zip(tables.items(), vector.chunk(2), strict=True)
        }
        return torch.func.functional_call(module, replaced, (users, items))

    return logits, torch.cat([table[index + 1] for table in tables.values()])


def plugin(**components):
    """A plugin from `hook={"name": component}`."""
    return SimpleNamespace(
        **{f"cfxkit_{hook}": cfxkit.hookimpl(_returning(found)) for hook, found in components.items()}
    )


def _returning(value):
    return lambda: value


def stages(run, cached):
    return [(stage["name"], stage["method"]) for stage in run.manifest["stages"] if stage["cached"] == cached]


_THINGS = "coins maps hats clocks stamps shells dolls cars rugs lamps knives radios kites vases boots"
SMALL_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def llm(**settings):
    """A client of its own, as a new run would have."""
    return LLMs().of(LLMSettings(**settings), Progress(visible=False))


def taste_reasons(log):
    """For each interaction: a bland reason that is always given, one for its topic, and one for its item."""
    things = [f"{kind} {thing}" for kind in ("old", "tiny", "French") for thing in _THINGS.split()]
    return [
        {
            "user": user,
            "item": item,
            "reasons": [
                "Good reviews",
                f"Loves {TOPICS[int(item[1:]) % 3]}",
                f"Collects {things[int(item[1:])]}",
            ],
        }
        for user, item in zip(log["user"], log["item"], strict=True)
    ]


def fitted(recommender, data):
    """A model, and a context that is granted all that it offers."""
    model = recommender.fit(cfxkit.Context(data))
    return model, cfxkit.Context(data, model=model, granted=recommender.offers)


def queries(model, data, depth=20, users=None, top=1):
    users = np.arange(data.n_users) if users is None else np.array(users)
    eligibility = cfxkit.Eligibility(data)
    targets = TopItems.of(model, eligibility, depth + top, users).targets(top)
    return [target.query(depth, eligibility) for target in targets]


def retrained(model, plans, steps, average=True):
    return Retrainer(RetrainSettings(steps=steps, average=average)).run(model, plans)
