"""Table 2 and Figure 2 of the LLM-filtered ACCENT paper: python benchmarks/reproduce_popularity.py [PART...]

table   all 500 users of each data set, with every method but the LLM's
sample  the LLM filter on the local model, for a few users with short histories
"""

import sys

import setting
from pages import publish

from cfxkit.llm.settings import LLMSettings
from cfxkit.report.position_figures import position_plots

PAGE = "reproduction-popularity"
DATA = {"ML-1M": ("ml-1m-plots", 5), "Amazon": ("amazon", 1)}
"""The pipeline, and how many items the paper's filter drops."""
PUBLISHED = {
    ("ML-1M", "popular"): ("1764", "0.111", "2588", "0.070"),
    ("ML-1M", "accent"): ("8.58", "0.012", "21.6", "0.017"),
    ("ML-1M", "llm-profile"): ("5.24", "0.008", "16.3", "0.014"),
    ("Amazon", "popular"): ("159", "5.1e-07", "166", "4.2e-05"),
    ("Amazon", "accent"): ("3.83", "2.0e-08", "14.3", "1.4e-05"),
    ("Amazon", "llm-profile"): ("9.13", "1.9e-08", "6.06", "1.4e-05"),
}
CELLS = [(metric, cohort) for cohort in ("niche", "blockbuster") for metric in ("pds", "epd")]
HEADER = ["Data", "Method", *(f"{cohort.capitalize()} {metric.upper()}" for metric, cohort in CELLS)]
SAMPLES = {"ML-1M": {"per_cohort": 8, "max_history": 22}, "Amazon": {"per_cohort": 15, "max_history": 8}}


def filtered(table):
    return {"filters": [table], "generator": "accent"}


def cells(run, data, method):
    void = {(row.method, row.metric, row.cohort) for row in run.caveats}
    ours = [
        "†" if (method, *cell) in void else f"{run.metric(method, *cell).value or 0:.3g}" for cell in CELLS
    ]
    published = PUBLISHED.get((data, method), [None] * len(CELLS))
    pairs = zip(ours, published, strict=True)
    return [data, f"`{method}`", *(f"{own} (*{theirs}*)" if theirs else own for own, theirs in pairs)]


def table():
    rows = []
    for data, (name, drop) in DATA.items():
        methods = {
            "popular": {"generator": {"use": "top-popular", "size_from": "accent"}},
            "accent": {"generator": "accent"},
            "embedding": filtered({"use": "embedding", "drop": drop}),
            "verified": {"generator": "verified"},
            "aligned": {"generator": "verified", "selector": "aligned"},
        }
        run = setting.run(name, {"methods": methods, "evaluate.retrain.random_control": False}, progress=True)
        measured = {(row.method, row.metric): row.value for row in run.metrics if row.cohort == "all"}
        for method in methods:
            caused = measured.get((method, "caused_rate"))
            more = [f"{measured[method, name]:.3g}" for name in ("pjs", "size")]
            rows.append([*cells(run, data, method), *more, "" if caused is None else f"{caused:.0%}"])
        print(data, "nDCG@10:", measured["model:neumf", "ndcg@10"])
        for plot in position_plots(run.explanations, setting.load(name)[1].data):
            (setting.ROOT / "docs" / "images" / f"{data.lower()}-{plot.name}.svg").write_text(
                plot.svg, "utf-8"
            )
    publish(PAGE, "table", [*HEADER, "PJS", "Size", "Holds"], rows)


def sample():
    rows = []
    for data, (name, drop) in DATA.items():
        profile = {"use": "llm-profile", "drop": drop, "shortlist": 2, "words": 30, "description_words": 0}
        methods = {
            "accent": {"generator": "accent"},
            "random": filtered({"use": "random", "drop": drop}),
            "llm-profile": filtered(profile),
        }
        users = {f"users.{key}": value for key, value in SAMPLES[data].items()}
        changes = {"methods": methods, "llm": {"model": LLMSettings().model}, "evaluate.verify": "none"}
        run = setting.run(name, changes | users, progress=True)
        tests = {row.method: row.p for row in run.comparisons if (row.metric, row.cohort) == ("epd", "all")}
        for method in methods:
            p = f"{tests[method]:.2f}" if method in tests else ""
            rows.append([*cells(run, data, method), run.metric(method, "epd").n, p])
    publish(PAGE, "sample", [*HEADER, "Users with a set", "p of EPD against `accent`"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["table", "sample"]:
        {"table": table, "sample": sample}[part]()
