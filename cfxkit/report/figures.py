"""All the figures that apply to a run."""

from cfxkit.data.dataset import Dataset
from cfxkit.report.canvas import Plot
from cfxkit.report.position_figures import position_plots
from cfxkit.report.ranking_figures import trajectory_plots
from cfxkit.report.set_figures import popularity_plots, size_plots, truth_plots
from cfxkit.results import Explanation, ReasonExplanation, Run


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
