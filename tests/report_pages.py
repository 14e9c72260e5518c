"""Reports for tests."""

from cfxkit.report.page import render_report
from cfxkit.results.folder import open_data

NO_PLOTS = {section: [] for section in ("truth", "popularity", "positions", "trajectories", "sizes")}


def rendered(run):
    """Without figures, which take most of the time."""
    return render_report(run, open_data(run), NO_PLOTS)


def open_report(page, folder):
    page.goto((folder / "report.html").absolute().as_uri())
