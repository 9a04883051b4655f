"""`stream-detector cluster`"""

from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from typer import Context, Option

from stream_detector.analysis.clustering.options import ClusterOptions
from stream_detector.cli import workbench
from stream_detector.cli.options import build, configurable
from stream_detector.cli.workbench import cell, print_table, say
from stream_detector.events.roles import FieldOptions

if TYPE_CHECKING:
    from stream_detector.analysis.clustering.summary import Clustering

DEFAULT = ClusterOptions()
LISTED_OUTLIERS = 10


def _option(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, rich_help_panel="Clustering")


@configurable
def command(
    context: Context,
    file: workbench.File,
    fields: FieldOptions,
    label: workbench.Label = None,
    output: workbench.ConfigOutput = None,
    as_json: workbench.Json = False,
    method: Annotated[str, _option("NAME", "kmeans or dbscan.")] = DEFAULT.method,
    k: Annotated[
        int | None,
        _option("N", "Number of clusters; else by silhouette.", "-k", "--k", "--clusters"),
    ] = None,
    init: Annotated[str, _option("NAME", "Starts: k-means++ or random.")] = DEFAULT.init,
    starts: Annotated[int, _option("N", "Starts, of which the best is kept.")] = DEFAULT.starts,
    tolerance: Annotated[float, _option("X", "Stop once centres move less.")] = DEFAULT.tolerance,
    max_iterations: Annotated[
        int, _option("N", "Stop after so many steps.")
    ] = DEFAULT.max_iterations,
    min_share: Annotated[
        float, _option("X", "Least share of the rows in a cluster.")
    ] = DEFAULT.min_share,
    scaling: Annotated[str, _option("NAME", "standard, minmax or none.")] = DEFAULT.scaling,
    sigmas: Annotated[float, _option("X", "Outliers lie beyond mean + X sigma.")] = DEFAULT.sigmas,
    percentile: Annotated[float | None, _option("X", "Or beyond this percentile.")] = None,
    radius: Annotated[float | None, _option("X", "DBSCAN's eps, scaled; else estimated.")] = None,
    neighbours: Annotated[int, _option("N", "DBSCAN's min_samples.")] = DEFAULT.neighbours,
    seed: Annotated[int, _option("N", "Seed of samples and starts.")] = DEFAULT.seed,
) -> None:
    """Find the clusters and outliers of a whole file."""
    options = build(ClusterOptions, context.params)
    written = workbench.open_output(context, output)

    from stream_detector.analysis.clustering.summary import cluster_history
    from stream_detector.analysis.configs import field_config
    from stream_detector.analysis.history import read_history

    history = read_history(file, fields, label)
    found = cluster_history(history, options)
    if written:
        written.write(msgspec.toml.encode(field_config(history, fields) | found.config(options)))
    if as_json:
        workbench.print_json(found)
    else:
        _show(found)


def _show(found: "Clustering") -> None:
    if len(found.candidates) > 1:
        print_table(
            ["k", "inertia", "silhouette", "Calinski-Harabasz", ""],
            (
                [c.k, c.inertia, c.silhouette, c.calinski_harabasz, "chosen" * (c.k == found.k)]
                for c in found.candidates
            ),
        )
    clusters = found.clusters
    rows: list[list[Any]] = [
        ["count", *(cluster.count for cluster in clusters)],
        ["share", *(f"{cluster.share:.1%}" for cluster in clusters)],
        ["outliers", *(cluster.outliers for cluster in clusters)],
    ]
    if found.purity is not None:
        rows.append(["label", *(cluster.label for cluster in clusters)])
        rows.append(["purity", *(cluster.purity for cluster in clusters)])
    for column, feature in enumerate(found.features):
        rows.append([f"centre: {feature}", *(cluster.centre[column] for cluster in clusters)])
    print_table(["cluster", *map(str, range(found.k))], rows)

    furthest = sorted(found.outliers, key=lambda row: -(found.distance[row] or 0))[:LISTED_OUTLIERS]
    if furthest:
        print_table(
            ["outlier row", "cluster", "distance"],
            ([str(row), found.cluster[row], found.distance[row]] for row in furthest),
        )
    unlisted = len(found.outliers) > len(furthest)
    say(
        f"k = {found.k}; outliers: {len(found.outliers):,} beyond a distance of "
        + cell(found.outlier_distance)
        + (" (--json lists them all)" if unlisted else "")
        + ("" if found.purity is None else f"; purity {found.purity:.3f}")
    )
