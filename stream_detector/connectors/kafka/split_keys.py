"""Notices keys that arrive on several partitions, and so are judged by several models."""

import logging
import time

from stream_detector.connectors.kafka.wire import Messages
from stream_detector.connectors.ports import Telemetry
from stream_detector.events.batch import Batch

log = logging.getLogger("stream_detector")
MAX_KEYS = 100_000
TIME_SHARE = 0.02  # past it, batches go unchecked; a key that is split now will be again
_SPLIT = -1
_ADVICE = "have the producer partition by the key, as Kafka does when it is the message's key"


class SplitKeys:
    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._homes: dict[str | None, int] = {}
        self._free_from = time.monotonic() - 1  # a second of credit
        self._keyless_told = False

    def watch(self, batch: Batch, messages: Messages, partitions: int) -> None:
        if partitions == 1 or not len(batch):
            return
        # This shows even where each worker has only one of the partitions.
        if not self._keyless_told and messages.keys.null_count == len(messages):
            self._keyless_told = True
            log.warning(
                f"the messages have no Kafka key, and each of the {partitions} partitions has "
                f"its own models; unless it does already, {_ADVICE}"
            )
        now, started = time.monotonic(), time.thread_time()
        if batch.keys is None or now < self._free_from:
            return
        if len(self._homes) > MAX_KEYS:
            self._homes.clear()
        for key in batch.keys.unique().to_numpy(zero_copy_only=False):
            home = self._homes.setdefault(key, batch.partition)
            if home != batch.partition and home != _SPLIT:
                self._homes[key] = _SPLIT
                self._telemetry.split_keys += 1
                if self._telemetry.split_keys == 1:
                    log.warning(
                        f"one key arrives on partitions {home} and {batch.partition}, so no model "
                        f"sees all of its events; {_ADVICE}"
                    )
        cost = (time.thread_time() - started) / TIME_SHARE
        self._free_from = max(self._free_from, now - 1) + cost
