"""What the history filters do on ML-1M, with the local model: python benchmarks/llm_filter.py PART...

effect     ACCENT alone and after each filter
planted    how often each filter drops an out-of-character item that was put into a real history
agreement  how often a shortlist drops what the paper's algorithm does
reorder    the profile shift that shuffling a history causes, beside that of dropping an item
calls      the calls that the paper's setting needs, with and without a shortlist
"""

import argparse
import re

import numpy as np
import setting
from scipy.stats import binomtest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

import cfxkit
from cfxkit.engine.preparation import choose_users
from cfxkit.llm.settings import LLMSettings
from cfxkit_llm_profile.embedding import shifts_from

DATA = "ml-1m-plots"
SHORT = {"drop": 1, "description_words": 13}
PROFILE = {"use": "llm-profile", "words": 30, **SHORT}
FILTERS = {
    "random": {"use": "random", "drop": 1},
    "embedding": {"use": "embedding", **SHORT},
    "shortlist": PROFILE | {"shortlist": 3},
    "paper": PROFILE,
}
SETTINGS = {"llm": {"model": LLMSettings().model}, "users.per_cohort": 20, "users.max_history": 22}
EVERY_FOURTH = slice(None, None, 4)
"""The users for whom the paper's algorithm runs in full."""


def methods(filters):
    return {"accent": {"generator": "accent"}} | {
        name: {"filters": [table], "generator": "accent"} for name, table in filters.items()
    }


class Bench:
    def __init__(self, filters=FILTERS, changes=None):
        self.pipeline, self.context = setting.load(
            DATA, SETTINGS | {"methods": methods(filters)} | (changes or {})
        )
        self.data = self.context.data
        users = choose_users(self.pipeline.users, self.context)
        self.histories = {user: self.data.train.of(user) for user in users}

    def filter(self, name):
        (component,) = self.pipeline.methods[name].filters
        return component.instance, component.bind(self.context)

    def answers(self, name, histories):
        instance, context = self.filter(name)
        queries = [
            cfxkit.Query(user, items, np.ones(len(items), bool), None, None)
            for user, items in histories.items()
        ]
        return dict(zip(histories, instance.keep(queries, context), strict=True))

    def dropped(self, name, histories):
        """By user, the one item; None where the filter failed."""
        return {
            user: histories[user][~answer][0]
            if isinstance(answer, np.ndarray)
            else answer.drops[0].item
            if answer.drops
            else None
            for user, answer in self.answers(name, histories).items()
        }


def share(hits):
    low, high = binomtest(int(sum(hits)), len(hits)).proportion_ci(method="wilson")
    return f"{sum(hits)} of {len(hits)}, {np.mean(hits):.1%} ({low:.1%} to {high:.1%})"


def few(histories):
    return dict(list(histories.items())[EVERY_FOURTH])


def effect():
    filters = {name: table for name, table in FILTERS.items() if name != "paper"}
    run = setting.run(DATA, SETTINGS | {"methods": methods(filters)}, progress=True)
    wanted = "cohort == 'all' and metric in ['pds', 'epd', 'pjs', 'found_rate', 'caused_rate', 'size']"
    print(run.frame("metrics").query(wanted).to_string(index=False))
    print(run.frame("comparisons").query(wanted).to_string(index=False))
    print(run.caveats, run.manifest["llm"], sum(row.status == "error" for row in run.explanations), "errors")


def with_planted(bench):
    """Each history with a film from the 2% whose genres are least like the user's, at a random place."""
    data, rng = bench.data, np.random.default_rng(0)
    names = [re.split(r"\. ", text)[0] for text in data.descriptions]
    genres = CountVectorizer(token_pattern=r"[^|]+").fit_transform(names).toarray()
    usable = np.flatnonzero([name != text for name, text in zip(names, data.descriptions, strict=True)])
    histories, planted = {}, {}
    for user, items in bench.histories.items():
        pool = rng.permutation(np.setdiff1d(usable, items))
        likeness = normalize(genres[pool]) @ genres[items].sum(0)
        planted[user] = rng.choice(pool[np.argsort(likeness, kind="stable")[: len(pool) // 50]])
        histories[user] = np.insert(items, rng.integers(len(items) + 1), planted[user])
    return histories, planted


def planted(names=FILTERS, bench=None):
    bench = bench or Bench()
    histories, truth = with_planted(bench)
    print(f"chance: {np.mean([1 / len(items) for items in histories.values()]):.1%}")
    for name in names:
        dropped = bench.dropped(name, few(histories) if name == "paper" else histories)
        print(f"{name}: {share([item == truth[user] for user, item in dropped.items()])}", flush=True)


def agreement():
    bench = Bench()
    histories = few(bench.histories)
    paper = bench.dropped("paper", histories)
    for size in (1, 3, 5, 10):
        short = Bench({"m": PROFILE | {"shortlist": size}}).dropped("m", histories)
        chance = np.mean([size / len(items) for items in histories.values()])
        ratio = sum(len(items) + 1 for items in histories.values()) / len(histories) / (size + 1)
        same = share([short[user] == paper[user] for user in histories])
        print(f"shortlist {size}: {ratio:.1f} times fewer calls; agrees {same}; chance {chance:.1%}")


def reorder():
    bench, rng = Bench(), np.random.default_rng(0)
    instance, context = bench.filter("paper")
    histories = few(bench.histories)
    lines, prompts = instance.lines(histories.values(), bench.data), []
    for items in histories.values():
        orders = [items, rng.permutation(items), rng.permutation(items)]
        prompts.append(
            [
                instance.prompt_for(own, lines)
                for own in (*orders, *(np.delete(items, at) for at in range(len(items))))
            ]
        )
    context.llm.ask([prompt for own in prompts for prompt in own])
    rows = []
    for own in prompts:
        vectors = context.embed([answer.text for answer in context.llm.ask(own)])
        shifts = shifts_from(vectors[0], vectors[1:])
        rows.append([shifts[:2].mean(), shifts[2:].mean(), shifts[2:].max()])
    for name, values in zip(
        ("shuffling", "dropping any item", "dropping the chosen item"), np.array(rows).T, strict=True
    ):
        print(f"{name}: mean shift {values.mean():.3f} ({values.min():.3f} to {values.max():.3f})")


def calls():
    path, files = setting.PIPELINES[DATA]
    for size in (None, 5, 3, 2):
        changes = {"methods.llm-accent.filters.0.shortlist": size} if size else {}
        print(f"shortlist {size}: {cfxkit.check(path, overrides=files | changes).llms[0]}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (effect, planted, agreement, reorder, calls)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    for part in parser.parse_args().parts:
        print(f"== {part}", flush=True)
        parts[part]()
