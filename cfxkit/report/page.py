"""report.html: one page that needs no network, and runs no script but its own search."""

import base64
import functools
import hashlib
import importlib.resources
import json
from collections.abc import Mapping

import jinja2

from cfxkit.data.dataset import Dataset
from cfxkit.report import glossary, summary, tables
from cfxkit.report.canvas import Plot
from cfxkit.report.citations import citations
from cfxkit.report.findings import findings
from cfxkit.report.grids import grids_by_section
from cfxkit.report.local_paths import without_local_paths
from cfxkit.report.position_figures import position_plots
from cfxkit.report.ranking_figures import trajectory_plots
from cfxkit.report.search_index import search_index
from cfxkit.report.set_figures import popularity_plots, size_plots, truth_plots
from cfxkit.results.claims import claim_kinds, items_explained
from cfxkit.results.records import Explanation, ReasonExplanation, Run
from cfxkit.results.wording import dropped_lines

_SAMPLE_USERS = 8
_SAMPLE_LISTS = 2


def _asset(name: str) -> str:
    return (importlib.resources.files("cfxkit.report") / "templates" / name).read_text("utf-8")


def render_report(run: Run, data: Dataset, plots: Mapping[str, list[Plot]] | None = None) -> str:
    run = without_local_paths(run)
    script = _asset("search.js")
    grids = grids_by_section(run)
    outcomes = set(map(summary.outcome_of, run.explanations))
    top = items_explained(run)
    return _template().render(
        top=top,
        aims={aim for kind in claim_kinds(run).values() for aim in kind.aims},
        manifest=run.manifest,
        style=_asset("style.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        findings=findings(run),
        warnings=summary.warnings(run),
        grids=grids,
        files_of=tables.grid_files,
        comparisons=tables.comparisons_csv(run.comparisons) if run.comparisons else "",
        notes=run.manifest["notes"],
        missing_accuracy=summary.missing_accuracy(run),
        methods=glossary.methods(run),
        cohorts=glossary.cohorts(run),
        recommender=glossary.recommender(run),
        plots=plots or plots_by_section(run, data),
        samples=summary.sample_explanations(run, max(_SAMPLE_LISTS, _SAMPLE_USERS // top)),
        under_headings=lambda rows: summary.under_headings(rows, top, data),
        index=search_index(run, data),
        outcome_of=summary.outcome_of,
        outcomes={name: text for name, text in summary.OUTCOMES.items() if name in outcomes},
        outcome_lines=summary.outcome_lines(run),
        citations=lambda explanation: citations(explanation, data),
        filter_lines=lambda explanation: summary.filter_lines(explanation, data),
        has_sets=any(isinstance(row, Explanation) for row in run.explanations),
        has_checks=any(row.metric == "caused_rate" for row in run.metrics),
        has_reasons=any(isinstance(row, ReasonExplanation) for row in run.explanations),
        pool_lines=summary.pool_lines(run),
        dropped=dropped_lines(data.dropped),
        config=json.dumps(run.manifest["config"], indent=2, ensure_ascii=False),
    )


@functools.cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("cfxkit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    return templates.get_template("report.html.jinja")


def plots_by_section(run: Run, data: Dataset) -> dict[str, list[Plot]]:
    sets = [row for row in run.explanations if isinstance(row, Explanation)]
    return {
        "truth": truth_plots(run),
        "popularity": popularity_plots(sets, data),
        "positions": position_plots(sets, data),
        "trajectories": trajectory_plots(
            [row for row in run.explanations if isinstance(row, ReasonExplanation)]
        ),
        "sizes": size_plots(sets),
    }
