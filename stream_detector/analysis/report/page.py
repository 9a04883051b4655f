"""The report's content, script and style in one HTML document."""

from importlib.resources import files
from string import Template
from typing import Any

import msgspec

SCRIPTS = ("common.js", "series.js", "clusters.js", "report.js")
# Found on import, so that a missing plotly is reported before the replay rather than after it.
PLOTLY = files("plotly") / "package_data" / "plotly.min.js"


def render(content: dict[str, Any]) -> str:
    here = files(__package__)
    return Template((here / "report.html").read_text("utf-8")).substitute(
        style=(here / "report.css").read_text("utf-8"),
        script="\n".join((here / name).read_text("utf-8") for name in SCRIPTS),
        plotly=PLOTLY.read_text("utf-8"),
        # With no "<" left, no key or field name can end the element that holds it.
        content=msgspec.json.encode(content).decode().replace("<", "\\u003c"),
    )
