"""A Kafka source's snapshots in `--state DIR`, for one worker, in place of the state topic."""

from collections.abc import Generator
from pathlib import Path

import msgspec

from stream_detector.connectors.kafka.cluster import Topic
from stream_detector.connectors.kafka.snapshots import Agreement, Saved, decode_stored
from stream_detector.connectors.kafka.transactions import Transactions
from stream_detector.events.roles import Roles
from stream_detector.service import snapshots
from stream_detector.service.snapshots import Manifest, Origin, Snapshot


class StateFolder:
    """Answers the calls of `StateTopic`, in one step each. The caller holds the folder's lock."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._agreement = self._folder / "agreement.json"

    def _of(self, partition: int) -> Path:
        return self._folder / f"partition-{partition}"

    def partitions(self) -> int:
        numbers = (path.name.removeprefix("partition-") for path in self._folder.iterdir())
        return max((int(number) + 1 for number in numbers if number.isdecimal()), default=0)

    def grow(self, source: Topic) -> None:
        for partition in range(source.partitions):
            self._of(partition).mkdir(exist_ok=True)

    def _agreed(self) -> Agreement | None:
        if not self._agreement.exists():
            return None
        return decode_stored(self._agreement.read_bytes(), Agreement, str(self._agreement))

    def agreement(self) -> Generator[None, None, Agreement | None]:
        yield
        return self._agreed()

    def propose(self, agreement: Agreement, transactions: Transactions) -> None:
        if not self._agreement.exists():
            snapshots.write_atomically(self._agreement, msgspec.json.encode(agreement))

    def bookmark(self, partition: int) -> str:
        return ""

    def load(self, partition: int, bookmark: str = "") -> Generator[float, None, Saved | None]:
        yield 0.0
        if not (self._of(partition) / snapshots.FILE).exists():
            return None
        snapshot = snapshots.read_snapshot(self._of(partition))
        origin = snapshot.manifest.origin
        return Saved(snapshot.models, snapshot.manifest.position, origin.digest if origin else "")

    def save(
        self, partition: int, saved: Saved, transactions: Transactions
    ) -> Generator[bool, None, None]:
        agreed = self._agreed()
        roles = agreed.roles if agreed else Roles(features=())
        manifest = Manifest(roles=roles, position=saved.offset, origin=Origin(saved.topic_id))
        snapshots.write_snapshot(self._of(partition), Snapshot(manifest, saved.data))
        yield True
