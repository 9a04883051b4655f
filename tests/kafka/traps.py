"""Installed in a worker by the fault run, to stop it at a chosen step of a commit."""

import os
from pathlib import Path

from stream_detector.connectors.kafka import snapshots
from stream_detector.connectors.kafka.transactions import Transactions
from stream_detector.service.kafka_keeper import KafkaKeeper

STEPS = ("before the offsets", "before the commit", "after the commit")
MID_SNAPSHOT = "mid-snapshot"


def install(path, broken):
    """A trap is a file that holds `SIGNAL STEP`. `broken` commits results before their offsets."""
    trap = Path(path)
    send_offsets, commit, keeper_commit = (
        Transactions.send_offsets,
        Transactions.commit,
        KafkaKeeper.commit,
    )
    has_results = False

    def reach(step):
        if (has_results or step == MID_SNAPSHOT) and trap.exists():
            number, wanted = trap.read_text().split(" ", 1)
            if step == wanted:
                trap.unlink()
                os.kill(os.getpid(), int(number))

    def trapped_send_offsets(self, *arguments):
        if broken:
            commit(self)
            self.begin()
        reach(STEPS[0])
        send_offsets(self, *arguments)

    def trapped_commit(self):
        reach(STEPS[1])
        commit(self)
        reach(STEPS[2])

    def trapped_keeper_commit(self):
        nonlocal has_results
        has_results = any(each.outbox for each in self.partitions.values())
        commits = self._group.telemetry.commits
        keeper_commit(self)
        unfinished = any(each.saving for each in self.partitions.values())
        if unfinished and self._group.telemetry.commits > commits:
            reach(MID_SNAPSHOT)

    snapshots.CHUNK_BYTES = 8 << 10  # so that a snapshot spans transactions, as a large one does
    Transactions.send_offsets, Transactions.commit = trapped_send_offsets, trapped_commit
    KafkaKeeper.commit = trapped_keeper_commit
