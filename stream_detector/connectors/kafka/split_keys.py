"""Notices keys that arrive on several partitions, and so are judged by several models."""

import logging
import time

from stream_detector.connectors.kafka.wire import Messages
from stream_detector.connectors.ports import Telemetry
from stream_detector.events.batch import Batch

log = logging.getLogger("stream_detector")
MAX_KEYS = 100_000
# Past this allowance batches go unchecked. A key that is split now will be so again.
FREE_SECONDS, TIME_SHARE = 0.1, 0.005
_SPLIT = -1
_ADVICE = "have the producer partition by the key (as Kafka does with the message's key)"


class SplitKeys:
    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._homes: dict[str | None, int] = {}
        self._began, self._spent = time.monotonic(), 0.0
        self._first_checked = False

    def watch(self, batch: Batch, messages: Messages, partitions: int) -> None:
        if partitions == 1 or not len(batch):
            return
        if not self._first_checked:
            self._first_checked = True
            self._check_message_key(batch, messages, partitions)
        started = time.monotonic()
        allowed = FREE_SECONDS + TIME_SHARE * (started - self._began)
        if batch.keys is None or self._spent > allowed:
            return
        if len(self._homes) > MAX_KEYS:
            self._homes.clear()
        for key in batch.keys.unique().to_pylist():
            home = self._homes.setdefault(key, batch.partition)
            if home != batch.partition and home != _SPLIT:
                self._homes[key] = _SPLIT
                self._telemetry.split_keys += 1
                if self._telemetry.split_keys == 1:
                    log.warning(
                        f"one key arrives on partitions {home} and {batch.partition}, so no model "
                        f"sees all of its events; {_ADVICE}"
                    )
        self._spent += time.monotonic() - started

    def _check_message_key(self, batch: Batch, messages: Messages, partitions: int) -> None:
        """The usual cause, which shows even to a worker that has only one of the partitions."""
        row = int(messages.offsets.searchsorted(batch.positions[0]))
        own, key = messages.keys[row].as_py(), batch.keys and batch.keys[0].as_py()
        if own is None or (batch.roles.key and own not in (key or "").encode()):
            log.warning(
                f"each of the {partitions} partitions has its own models, but the messages are "
                f"not keyed by the events' key; unless it does already, {_ADVICE}"
            )
