"""A history's clusters as a user reads them: by data row, with counts and purity."""

from typing import Any

import msgspec
import numpy as np
from sklearn.metrics.cluster import contingency_matrix

from stream_detector.analysis.clustering.geometry import Rows
from stream_detector.analysis.clustering.kmeans import Candidate
from stream_detector.analysis.clustering.options import ClusterOptions
from stream_detector.analysis.clustering.partition import Partition, partition
from stream_detector.analysis.history import History
from stream_detector.analysis.labels import spelling
from stream_detector.errors import InputError


class Cluster(msgspec.Struct, frozen=True):
    centre: list[float]
    count: int
    share: float
    outliers: int
    label: str | None = None  # the commonest
    purity: float | None = None


class Clustering(msgspec.Struct, frozen=True, kw_only=True):
    method: str
    k: int
    features: list[str]
    clusters: list[Cluster]
    purity: float | None
    candidates: list[Candidate]
    scale: list[float]  # the amount of each feature that counts as a distance of 1
    outlier_distance: float
    outliers: list[int]  # data rows, from 0
    cluster: list[int | None]  # by data row; None where the row could not be used
    distance: list[float | None]

    def config(self, options: ClusterOptions) -> dict[str, Any]:
        """The settings that start a streaming run from these clusters."""
        if self.method == "dbscan":  # the centre of a ring says nothing about it
            return {"features": self.features, "method": "density", "scaling": options.scaling}
        return {
            "features": self.features,
            "method": "kmeans",
            "scaling": options.scaling,
            "clusters": self.k,
            "centroids": [cluster.centre for cluster in self.clusters],
        }


def cluster_events(
    history: History, options: ClusterOptions, events: Rows | None = None
) -> tuple[Partition, Rows, list[str]]:
    """Cluster all events or the given ones. Also says which events and features had values."""
    values = history.values(events)
    present = ~np.isnan(values)
    rows, columns = np.flatnonzero(present.any(axis=1)), np.flatnonzero(present.any(axis=0))
    if not len(rows):
        raise InputError(f"{history.name} has no numbers to cluster; name some with --features")
    features = [history.roles.features[column] for column in columns]
    used = rows if events is None else events[rows]
    return partition(values[np.ix_(rows, columns)], options), used, features


def cluster_history(history: History, options: ClusterOptions) -> Clustering:
    found, events, features = cluster_events(history, options)
    rows = history.rows[events]
    clusters, purity = summarise(history, found, events)

    def by_row(column: np.ndarray) -> list:
        spread = np.full(history.records, None)
        spread[rows] = column
        return spread.tolist()

    return Clustering(
        method=options.method,
        k=len(clusters),
        features=features,
        clusters=clusters,
        purity=purity,
        candidates=found.candidates,
        scale=found.unit.tolist(),
        outlier_distance=found.limit,
        outliers=rows[found.outlier].tolist(),
        cluster=by_row(found.cluster),
        distance=by_row(found.distance),
    )


def summarise(
    history: History, found: Partition, events: Rows
) -> tuple[list[Cluster], float | None]:
    """Each cluster, and the share of labelled rows that carry their cluster's commonest label."""
    commonest, purity = {}, None
    if history.label:
        codes, labels = history.labels
        words, numbers = np.unique([spelling(label) for label in labels], return_inverse=True)
        word = numbers[codes[events]]
        counted = (words != "")[word] & (found.cluster >= 0)
        if counted.any():
            word, cluster = word[counted], found.cluster[counted]
            table = contingency_matrix(cluster, word, sparse=True)
            written, seen = dict(zip(numbers, labels, strict=True)), np.unique(word)
            for index, row in zip(np.unique(cluster), table, strict=True):
                commonest[index] = (written[seen[row.argmax()]], float(row.max() / row.sum()))
            purity = float(table.max(axis=1).sum() / table.sum())
    clusters = []
    for index, centre in enumerate(found.centres.tolist()):
        members = found.cluster == index
        sizes = int(members.sum()), float(members.mean()), int(found.outlier[members].sum())
        clusters.append(Cluster(centre, *sizes, *commonest.get(index, ())))
    return clusters, purity
