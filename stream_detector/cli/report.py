"""`stream-detector report`"""

from typing import Annotated

from typer import Context, Option

from stream_detector.cli import workbench
from stream_detector.cli.options import configurable
from stream_detector.events.roles import FieldOptions
from stream_detector.settings import Settings


@configurable
def command(
    context: Context,
    file: workbench.File,
    fields: FieldOptions,
    settings: Settings,
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE.html", help="Where to write the report.")
    ] = "report.html",
    label: workbench.Label = None,
    positive: workbench.Positive = None,
    as_json: workbench.Json = False,
) -> None:
    """Replay a file and write an HTML report that opens offline."""
    written = workbench.open_output(context, output)
    assert written

    from stream_detector.analysis.history import read_history
    from stream_detector.analysis.labels import read_truth
    from stream_detector.analysis.report.content import report_content
    from stream_detector.analysis.report.page import render

    history = read_history(file, fields, label)
    truth = read_truth(history, positive or ()) if label else None
    content = report_content(history, settings, truth)
    page = render(content).encode()
    written.write(page)
    summary = content["summary"] | {"bytes": len(page)}
    if as_json:
        workbench.print_json({"report": output} | summary)
    else:
        workbench.print_table(["report", output], summary.items())
