"""Damaged record batches with valid checksums, through the whole reader. Run with bounds checks."""

import random
import struct
import sys
import tracemalloc
from collections import Counter

import numba
import numpy as np
import pyarrow as pa
from crc32c import crc32c
from kafka import TopicPartition
from kafka.record import MemoryRecords
from kafka.record.memory_records import MemoryRecordsBuilder

from stream_detector.connectors.kafka import wire
from stream_detector.connectors.kafka.compression import MAX_BATCH_BYTES
from stream_detector.connectors.kafka.internals import Blocks
from stream_detector.errors import InputError

NASTY = [b"\xff" * 12, b"\xfe\xff\xff\xff\x0f", b"\xfe" + b"\xff" * 8 + b"\x01", b"\x80", b"\x7f"]


def build(messages, codec=0):
    builder = MemoryRecordsBuilder(2, codec, 1 << 30)
    for key, value in messages:
        builder.append(1000, key, value, [("header", b"x")])
    builder.close()
    return bytearray(builder.buffer())


def seal(batch):
    """Mend the length and the checksum, so that damage gets as far as the walk."""
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">I", batch, 17, crc32c(bytes(batch[21:])))
    return batch


def blocks(data):
    reader, found = Blocks(0, TopicPartition("topic", 0), MemoryRecords(bytes(data))), []
    while reader:
        found += reader.take()
    return found


def damage(batch, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(rng.choice([0, 57, 61]), len(batch) + 1)
        patch = rng.choice([rng.randbytes(1), rng.randbytes(4), b"", *NASTY])
        batch[at : at + rng.choice([len(patch), len(patch), rng.randrange(9)])] = patch
        batch += bytes(max(0, 61 - len(batch)))
    return seal(batch) if rng.random() < 0.9 else batch


def fuzz(rounds):
    rng, outcomes = random.Random(0), Counter()
    for _ in range(rounds):
        messages = [
            (rng.choice([None, b"", b"key" * 50]), b"value" * rng.randrange(40))
            for _ in range(rng.randint(1, 6))
        ]
        keys, values = (pa.array(each, pa.large_binary()) for each in zip(*messages, strict=True))
        packed = list(wire.pack(keys, values, np.arange(len(keys)), rng.randrange(1000)))
        heads = [wire.Head(len(body), count, 0, 0, False) for body, count in packed]
        back = wire.unpack([body for body, _ in packed], heads)
        assert list(zip(back.keys.tolist(), back.values.tolist(), strict=True)) == messages
        try:
            for block in blocks(damage(build(messages, rng.choice([0, 0, 0, 1, 2, 3, 4])), rng)):
                block.messages.keys.validate(full=True)
                block.messages.values.validate(full=True)
            outcomes["read"] += 1
        except InputError:
            outcomes["refused"] += 1
    return outcomes


if __name__ == "__main__":
    assert numba.config.BOUNDSCHECK
    wire.compile_kernels()
    tracemalloc.start()
    outcomes = fuzz(int(sys.argv[1]))
    assert min(outcomes["read"], outcomes["refused"]) > 100, outcomes
    assert tracemalloc.get_traced_memory()[1] < 2 * MAX_BATCH_BYTES
    print(dict(outcomes))
