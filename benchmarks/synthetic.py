"""A long-tailed log with tastes that a model can learn. A smaller one is the start of a larger."""

import numpy as np
import pandas as pd

from cfxkit import cache_folder

ITEMS, TASTES, USERS_AT_ONCE = 10_000, 20, 5000
FOLDER = cache_folder() / "synthetic"
WORDS = ["pirates", "cooking", "space", "war", "love", "crime", "music", "sport", "magic", "robots"]


def blocks(items):
    """Item popularity follows Zipf's law, and history lengths a log-normal one with a mean near 130."""
    rng, first = np.random.default_rng(0), 0
    chances = 1 / (np.arange(items) + 20)
    while True:
        draws = rng.lognormal(4.6, 1.0, USERS_AT_ONCE).clip(10, 4000).astype(int)
        users = np.repeat(np.arange(USERS_AT_ONCE) + first, draws)
        chosen = rng.choice(items, len(users), p=chances / chances.sum())
        liked = (
            chosen - chosen % TASTES + (users + rng.integers(4, size=len(users)) * (1 + users % 3)) % TASTES
        )
        chosen = np.where(rng.random(len(users)) < 0.6, liked, chosen)
        block = pd.DataFrame({"user": users, "item": chosen}).drop_duplicates()
        yield block.assign(
            rating=rng.integers(1, 6, len(block)), timestamp=10**9 + rng.integers(10**8, size=len(block))
        )
        first += USERS_AT_ONCE


def write_log(rows, items=ITEMS):
    """The `[data]` table of its files, which are written once."""
    log, titles = FOLDER / f"log-{rows}-{items}.csv", FOLDER / f"items-{items}.csv"
    if not (log.exists() and titles.exists()):
        FOLDER.mkdir(parents=True, exist_ok=True)
        parts, source = [], blocks(items)
        while sum(map(len, parts)) < rows:
            parts.append(next(source))
        pd.concat(parts)[:rows].to_csv(draft := log.with_suffix(".draft"), index=False)
        draft.replace(log)
        names = [f"Tale {item} of {WORDS[item % 10]} and {WORDS[item // 10 % 10]}" for item in range(items)]
        pd.DataFrame({"item": range(items), "title": names}).to_csv(titles, index=False)
    return {"interactions": str(log), "items": str(titles), "split": "leave-last"}
