"""Figures as SVG, in one style that colour-blind readers can tell apart."""

import io
import itertools
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib
from attrs import frozen
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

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
# In inches.
_WIDTH = 5.4
_LINE = 0.25
_POINT = 1 / 72
# In characters. Longer labels are wrapped and never cut, as two names may differ only at the end.
_LABEL_LINE = 24
_TITLE_LINE = 28
_LEGEND_LINE = 44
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


def label(text: str, width: int = _LABEL_LINE) -> str:
    return textwrap.fill(_NOT_XML.sub(" ", text), width)


def draw(
    name: str,
    description: str,
    paint: Callable[[Axes], Legend],
    rows: Sequence[str] = (),
    row_height: float = 0.36,
    keys: Sequence[str] = (),
    title: str = "",
) -> Plot:
    """With `rows`, the y axis lists them from the top. `keys` are the texts of the legend that `paint` gives.

    Margins are computed in inches here, as an automatic layout would draw everything twice.
    """
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text, not matplotlib's
        labels = [label(row) for row in rows]
        left = 1.05
        body = 3.3
        if rows:
            left = 0.25 + max(map(_width, labels))
            body = len(rows) * max(row_height, _LINE * max(map(_line_count, labels))) + 0.1

        legend_columns = 2 if all(_width(label(key, _LEGEND_LINE)) < 2 for key in keys) else 1
        legend_lines = sum(_line_count(label(key, _LEGEND_LINE)) for key in keys)
        below = 0.7 + _LINE * math.ceil(legend_lines / legend_columns)
        title = label(title, _TITLE_LINE)
        height = below + body + 0.15 + _LINE * _line_count(title)

        figure = Figure(figsize=(_WIDTH, height))
        axes = figure.add_axes((left / _WIDTH, below / height, 1 - (left + 0.3) / _WIDTH, body / height))
        axes.set_title(title)
        axes.locator_params(nbins=5)
        if rows:
            axes.set_yticks(range(len(rows)), labels)
            axes.set_ylim(len(rows) - 0.5, -0.5)
            axes.tick_params(axis="y", length=0, pad=7)
            axes.grid(axis="x", color="#e6e9ee")
            axes.set_axisbelow(True)
        legend = paint(axes)
        if legend:
            marks = [mark for mark, _ in legend]
            texts = [label(text, _LEGEND_LINE) for _, text in legend]
            figure.legend(marks, texts, loc="lower center", ncols=legend_columns)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Plot(name, description, svg.getvalue())


def _line_count(text: str) -> int:
    return text.count("\n") + 1


def _width(text: str) -> float:
    """Of the widest line, in inches."""
    font = FontProperties()
    widths = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n")]
    return _POINT * max(widths)
