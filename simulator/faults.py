"""The faults in a feed, and how a detector's incidents measure up to them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = 10**14  # milliseconds; well within what a datetime can hold


@dataclass(frozen=True, slots=True)
class Fault:
    """One episode of one key. A silent sensor's fault has no events."""

    key: str
    kind: str
    start: datetime  # of the first faulty or missing event
    end: datetime  # of the last one


@dataclass(slots=True)
class Tally:
    caught: Counter[str] = field(default_factory=Counter)  # faults, by kind
    missed: Counter[str] = field(default_factory=Counter)
    real_incidents: int = 0
    false_incidents: int = 0

    @property
    def kinds(self) -> list[str]:
        return sorted(self.caught | self.missed)

    @property
    def recall(self) -> float:
        """The share of faults that opened an incident."""
        return self.caught.total() / max(1, self.caught.total() + self.missed.total())

    @property
    def precision(self) -> float:
        """The share of incidents that were real."""
        return self.real_incidents / max(1, self.real_incidents + self.false_incidents)


def tally(
    faults: Iterable[Fault],
    incidents: Iterable[tuple[str | None, datetime]],
    until: datetime | None = None,
    grace: timedelta = timedelta(0),
) -> Tally:
    """Match incidents, each given as (key, opening time), against faults.

    An incident is real if it opens during a fault of its key, or within `grace` of its end. A fault
    that outlasts `until`, the time of the feed's last event, is neither caught nor missed.
    """
    by_key: dict[str | None, list[Fault]] = defaultdict(list)
    for fault in faults:
        by_key[fault.key].append(fault)
    result, found = Tally(), set()
    for key, time in incidents:
        opened = with_zone(time)
        causes = [f for f in by_key.get(key, ()) if f.start <= opened <= f.end + grace]
        found.update(causes)
        result.real_incidents += bool(causes)
        result.false_incidents += not causes
    for of_key in by_key.values():
        for fault in of_key:
            if until is None or fault.end <= with_zone(until):
                (result.caught if fault in found else result.missed)[fault.kind] += 1
    return result


def with_zone(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def to_milliseconds(time: datetime) -> int:
    return (with_zone(time) - EPOCH) // timedelta(milliseconds=1)


def from_milliseconds(milliseconds: int) -> datetime:
    # A block may reach far past the last event that is asked for.
    return EPOCH + timedelta(milliseconds=min(int(milliseconds), LATEST))
