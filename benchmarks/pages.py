"""Writes measured tables into the manual and the benchmarks' README, between a page's markers."""

import re

from setting import ROOT

PAGES = {
    "speed": ROOT / "benchmarks" / "README.md",
    "reproduction-causalx": ROOT / "docs" / "reproduction-causalx.md",
    "reproduction-popularity": ROOT / "docs" / "reproduction-popularity.md",
}


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def publish(page, name, header, rows):
    """Prints the table, and puts it between `<!-- name -->` and `<!-- end -->` on that page."""
    table = markdown(header, rows)
    path = PAGES[page]
    print(f"\n{name}\n\n{table}", flush=True)
    marked = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    text, count = marked.subn(lambda _: f"\n{table}\n\n", path.read_text("utf-8"), count=1)
    assert count == 1, f"{path} must have the marker {name!r}"
    path.write_text(text, "utf-8")
