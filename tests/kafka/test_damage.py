import os
import subprocess
import sys
import tracemalloc

import pytest

from stream_detector.connectors.kafka import compression
from stream_detector.errors import InputError
from tests.kafka.fuzz_batches import blocks, build


def test_fuzzed_batches_stay_within_bounds(request):
    done = subprocess.run(
        [sys.executable, "-m", "tests.kafka.fuzz_batches", "3000"],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        cwd=request.config.rootpath,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_batch_past_the_limit_is_refused_without_being_unpacked(codec, monkeypatch):
    monkeypatch.setattr(compression, "MAX_BATCH_BYTES", 1 << 20)
    bomb, after = build([(None, bytes(32 << 20))], codec), build([(b"key", b"next")], codec)
    after[7] = 1  # its offset
    blocks(after)  # loads the compiled walk
    tracemalloc.start()
    first, second = blocks(bomb + after)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 12 << 20
    assert (first.oversized.reason, first.oversized.raw, first.end) == ("too_large", bomb, 1)
    assert second.messages.values.tolist() == [b"next"]


def test_a_wrong_checksum_names_the_place():
    batch = build([(b"key", b"value")])
    batch[-3] ^= 1
    with pytest.raises(InputError, match=r"topic, partition 0.*offset 0.*checksum"):
        blocks(batch)
