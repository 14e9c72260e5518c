"""Writes measured tables into the manual, between a page's markers."""

import re

from setting import ROOT


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def publish(page, name, header, rows):
    """Prints the table, and puts it between `<!-- name -->` and `<!-- end -->` in docs/PAGE.md."""
    table, path = markdown(header, rows), ROOT / "docs" / f"{page}.md"
    print(f"\n{name}\n\n{table}", flush=True)
    marked = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    text, count = marked.subn(lambda _: f"\n{table}\n\n", path.read_text("utf-8"), count=1)
    assert count == 1, f"{path} must have the marker {name!r}"
    path.write_text(text, "utf-8")
