"""A run's report, tables and figures as files of their own."""

import os
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from cfxkit.base.errors import InputError, is_full_disk
from cfxkit.report import tables
from cfxkit.report.grids import comparison_grids, grids_by_section
from cfxkit.report.local_paths import without_local_paths
from cfxkit.results.comparing import RunComparison
from cfxkit.results.folder import REPORT, as_run, open_data
from cfxkit.results.records import Run


def export(run: Run | str | os.PathLike[str], out: str | os.PathLike[str]) -> list[Path]:
    """Write the report, each table as CSV and LaTeX, and each figure as SVG, into a new or empty folder."""
    from cfxkit.report.page import plots_by_section, render_report

    run = without_local_paths(as_run(run))
    data = open_data(run)
    plots = plots_by_section(run, data)
    files = {
        REPORT: render_report(run, data, plots),
        "explanations.csv": tables.explanations_csv(run, data),
        "comparisons.csv": tables.comparisons_csv(run.comparisons),
    }
    for grid in chain(*grids_by_section(run).values()):
        files |= tables.grid_files(grid)
    return _write_files(files | {f"{plot.name}.svg": plot.svg for plot in chain(*plots.values())}, Path(out))


def export_comparison(comparison: RunComparison, out: str | os.PathLike[str]) -> list[Path]:
    files = {"comparisons.csv": tables.comparisons_csv(comparison.comparisons)}
    for grid in comparison_grids(comparison):
        files |= tables.grid_files(grid)
    return _write_files(files, Path(out))


def _write_files(files: Mapping[str, str], folder: Path) -> list[Path]:
    folder = folder.expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty, and was left as it is. Choose another folder.")
        for name, text in files.items():
            # Excel takes a CSV without the mark for another encoding.
            (folder / name).write_text(text, "utf-8-sig" if name.endswith(".csv") else "utf-8", newline="")
    except OSError as error:
        if is_full_disk(error):
            raise
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from None
    return [folder / name for name in files]
