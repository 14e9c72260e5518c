"""Figures as SVG, in one style that colour-blind readers can tell apart."""

import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib
from attrs import frozen
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette. A series always has a marker of its own too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#5a6472"
_MARKERS = "os^DvPX*"
_STYLE = {
    "text.parse_math": False,
    "svg.hashsalt": "cfxkit",
    "svg.fonttype": "none",
    "font.size": 11,
    "axes.titlesize": 12,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_WIDTH, _LINE, _LETTER = 5.4, 0.25, 0.088
_LONGEST_LABEL = 24
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")

Legend = Sequence[tuple[Any, str]]


@frozen
class Plot:
    name: str
    description: str
    svg: str


def styles() -> Iterator[dict[str, Any]]:
    return (
        {"color": colour, "marker": marker}
        for colour, marker in zip(itertools.cycle(COLOURS), itertools.cycle(_MARKERS))
    )


def label(text: str) -> str:
    text = _NOT_XML.sub(" ", text)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def draw(
    name: str,
    description: str,
    paint: Callable[[Axes], Legend],
    rows: Sequence[str] = (),
    row_height: float = 0.36,
    keys: int = 0,
) -> Plot:
    """With `rows`, the y axis lists them from the top. `keys` is the length of the legend that `paint` gives.

    Margins are reckoned in inches here, as an automatic layout would draw everything twice.
    """
    labels = list(map(label, rows))
    left = 0.25 + _LETTER * max(map(len, labels)) if rows else 1.05
    below, body = (
        0.6 + _LINE * ((keys + 1) // 2) + 0.1 * bool(keys),
        row_height * len(rows) + 0.1 if rows else 3.3,
    )
    height = below + body + 0.4
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text, not matplotlib's
        figure = Figure(figsize=(_WIDTH, height))
        axes = figure.add_axes((left / _WIDTH, below / height, 1 - (left + 0.3) / _WIDTH, body / height))
        axes.locator_params(nbins=5)
        if rows:
            axes.set_yticks(range(len(rows)), labels)
            axes.set_ylim(len(rows) - 0.5, -0.5)
            axes.tick_params(axis="y", length=0, pad=7)
            axes.grid(axis="x", color="#e6e9ee")
            axes.set_axisbelow(True)
        if legend := paint(axes):
            figure.legend(
                [mark for mark, _ in legend], [label(text) for _, text in legend], loc="lower center", ncols=2
            )
        figure.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None})
    return Plot(name, description, svg.getvalue())
