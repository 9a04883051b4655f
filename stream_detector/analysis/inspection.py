"""What stored detectors have learnt."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stream_detector.analysis.configs import changed
from stream_detector.connectors.kafka.address import is_kafka
from stream_detector.detector import Detector
from stream_detector.errors import StateError
from stream_detector.service.snapshots import read_snapshot


def read_detectors(state: str, client: Mapping[str, Any]) -> dict[int, Detector]:
    """By partition, from a state topic, a state folder or a file of `Detector.save`."""
    if is_kafka(state):
        from stream_detector.connectors.kafka.snapshots import read_state_topic

        return read_state_topic(state, client)
    if Path(state).is_file() and Path(state).name != "snapshot":
        return {0: Detector.load(state)}
    folder = Path(state).parent if Path(state).is_file() else Path(state)
    parts = {
        int(number): path.parent
        for path in folder.glob("partition-*/snapshot")
        if (number := path.parent.name.removeprefix("partition-")).isdecimal()
    }
    return {n: read_snapshot(path).detector() for n, path in sorted(parts.items()) or [(0, folder)]}


def inspect_state(detectors: Mapping[int, Detector], key: str | None, limit: int) -> dict[str, Any]:
    """Each partition's totals, and the models of `key` or else of the first `limit` keys."""
    found = (
        {"key": each, "partition": partition, **detector.describe(each)}
        for partition, detector in sorted(detectors.items())
        for each in (detector.keys() if key is None else [key])
        if each in detector
    )
    models = list(itertools.islice(found, limit if key is None else None))
    if key is not None and not models:
        raise StateError("the state has no such key; inspect it without one to list its keys")
    partitions = []
    for partition, detector in sorted(detectors.items()):
        stats = detector.stats()
        partitions.append(
            {
                "partition": partition,
                "settings": {"method": detector.settings.method} | changed(detector.settings),
                "features": detector.features or (),
                "categories": detector.categories or (),
                "events": stats.events,
                "keys": stats.keys,
                "open_incidents": stats.open_incidents,
                "evictions": stats.evictions,
            }
        )
    return {"partitions": partitions, "keys": models}
