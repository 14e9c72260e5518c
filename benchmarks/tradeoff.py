"""Plots truth against size and time for `verified` on ML-100K: python benchmarks/tradeoff.py [PICTURE]"""

import os
import sys
import tempfile

import setting
from matplotlib.figure import Figure

SWEEPS = {"item_cost": (0.1, 0.05, 0.03, 0.015, 0.005), "budget": (0, 1, 2, 3, 5)}
PANELS = {
    "item_cost": ("size", "Mean items in a set"),
    "budget": ("seconds", "Seconds to generate for 943 users"),
}
CURVES = {"caused_rate": ("#0072B2", "o"), "top1_rate": ("#D55E00", "s")}


def measure(generator):
    settings = {
        "methods": {"m": {"generator": generator}},
        "users": {},
        "evaluate": {"retrain": {"random_control": False}},
    }
    with tempfile.TemporaryDirectory() as cache:  # a cached stage would take no time
        os.environ["CFXKIT_CACHE"] = cache
        run = setting.run("ml-100k", settings)
    point = {name: run.metric("m", name) for name in CURVES} | {"size": run.metric("m", "size").value}
    point["seconds"] = next(
        stage["seconds"] for stage in run.manifest["stages"] if stage["name"] == "generate"
    )
    shares = ", ".join(f"{name} {point[name].value:.1%}" for name in CURVES)
    print(f"{generator}: {shares}, size {point['size']:.1f}, {point['seconds']:.1f} s", flush=True)
    return point


def draw(axes, option, points, accent):
    across, label = PANELS[option]
    places = [point[across] for point in points.values()]
    for name, (colour, marker) in CURVES.items():
        rows = [point[name] for point in points.values()]
        axes.plot(places, [100 * row.value for row in rows], color=colour, marker=marker, label=name)
        axes.fill_between(
            places,
            [100 * row.low for row in rows],
            [100 * row.high for row in rows],
            color=colour,
            alpha=0.15,
            lw=0,
        )
        axes.plot(accent[across], 100 * accent[name].value, color=colour, marker=marker, fillstyle="none")
    for value, point in points.items():
        axes.annotate(
            value,
            (point[across], 100 * point["caused_rate"].value),
            (0, 9),
            textcoords="offset points",
            ha="center",
        )
    axes.annotate(
        "ACCENT", (accent[across], 100 * accent["caused_rate"].value), (7, -4), textcoords="offset points"
    )
    axes.set(title=f"verified, by {option}", xlabel=label, ylabel="Share of users (%)", ylim=(0, 100))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")


def main(picture):
    figure, accent = Figure(figsize=(10, 4), layout="constrained"), measure("accent")
    for axes, (option, values) in zip(figure.subplots(1, 2), SWEEPS.items(), strict=True):
        draw(axes, option, {value: measure({"use": "verified", option: value}) for value in values}, accent)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else setting.ROOT / "docs" / "images" / "tradeoff.png")
