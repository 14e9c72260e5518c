"""report.html: one page that needs no network and runs no script."""

import base64
import json

import jinja2

from cfxkit.data.dataset import Dataset
from cfxkit.report import summary
from cfxkit.report.popularity_figure import draw_panels
from cfxkit.results import Explanation, Run
from cfxkit.wording import dropped_lines

_SAMPLE_USERS = 8


def render_report(run: Run, data: Dataset) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("cfxkit.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    sets = [row for row in run.explanations if isinstance(row, Explanation)]
    panels = draw_panels(sets, data)
    return templates.get_template("page.html.jinja").render(
        manifest=run.manifest,
        accuracy=summary.accuracy_grid(run),
        warning=summary.accuracy_warning(run),
        grids=summary.cohort_grids(run),
        footnotes=summary.footnotes(run),
        panels={cohort: base64.b64encode(svg).decode() for cohort, svg in panels.items()},
        samples=summary.sample_explanations(run, _SAMPLE_USERS),
        filter_lines=lambda explanation: summary.filter_lines(explanation, data),
        llm_lines=summary.llm_lines(run),
        failures=summary.failure_lines(run),
        has_sets=bool(sets),
        pool_lines=summary.pool_lines(run),
        dropped=dropped_lines(data.dropped),
        config=json.dumps(run.manifest["config"], indent=2, ensure_ascii=False),
    )
