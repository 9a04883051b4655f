"""The few incidents that the metrics show one by one."""

from collections.abc import Iterable, Mapping

from stream_detector.detector import Detector
from stream_detector.result import Incident


class WorstIncidents:
    """The `limit` highest peaks among incidents that are open, or opened within `linger` seconds.

    Without the lingering, an incident that opens and closes between two scrapes would page no one.
    """

    def __init__(self, limit: int, linger: float) -> None:
        self.limit = limit
        self.linger = linger
        self._recent: dict[tuple[int, str], tuple[Incident, float]] = {}  # with when it goes

    def note(self, partition: int, incidents: Iterable[Incident], now: float) -> None:
        for incident in incidents:
            name = (partition, incident.id)
            if incident.status == "opened":
                self._recent[name] = (incident, now + self.linger)
            elif incident.outcome == "evicted":
                self._recent.pop(name, None)
            elif name in self._recent:
                self._recent[name] = (incident, self._recent[name][1])

    def choose(self, detectors: Mapping[int, Detector], now: float) -> list[Incident]:
        """Worst first, and no two alike in key, kind and feature. Forgets the rest."""
        candidates = {
            (partition, name): incident
            for (partition, name), (incident, until) in self._recent.items()
            if now < until and partition in detectors
        }
        for partition, detector in detectors.items():
            candidates.update({(partition, i.id): i for i in detector.open_incidents(self.limit)})

        chosen: dict[tuple[str | None, str, str | None], tuple[int, str]] = {}
        for name, incident in sorted(candidates.items(), key=lambda c: -c[1].peak):
            if len(chosen) == self.limit:
                break
            if incident.key in detectors[name[0]]:
                chosen.setdefault((incident.key, incident.kind, incident.feature), name)
        self._recent = {n: self._recent[n] for n in chosen.values() if n in self._recent}
        return [candidates[name] for name in chosen.values()]
