import numpy as np
import pyarrow as pa
import pytest

from stream_detector.service.live.history import Events, History, pick

BUDGET = 2**20


def events(first, keys):
    serials = np.arange(first, first + len(keys))
    values = serials[:, None] * np.ones(3)
    times = serials.astype("datetime64[ns]")
    keys = pa.array(keys, pa.string())
    return Events(keys, serials, times, serials % 2 == 0, values, values - 1, values + 1)


def filled(key_of, total, batch, followed=()):
    history = History(lambda: followed, BUDGET)
    for first in range(0, total, batch):
        history.add(events(first, [key_of(n) for n in range(first, first + batch)]))
    return history.pieces()


@pytest.mark.parametrize(("total", "batch"), [(200_000, 1000), (15_000, 1), (200_000, 50_000)])
def test_memory_is_bounded_however_many_keys(total, batch):
    pieces = filled(lambda n: f"key-{n}", total, batch)
    one_batch = events(0, ["key-000000"] * batch).nbytes
    assert sum(piece.nbytes for piece in pieces) <= max(1.05 * BUDGET, one_batch)
    assert len(pieces) < 400
    assert pick(pieces, "key-0", 10) is None
    assert pick(pieces, f"key-{total - 1}", 10).serials.tolist() == [total - 1]


def test_a_followed_key_outlasts_the_others_within_its_own_bound():
    pieces = filled(lambda n: f"key-{n % 1000}", 100_000, 500, followed={"key-7"})
    assert pick(pieces, "key-7", 400).serials.tolist() == list(range(7, 100_000, 1000))
    assert len(pick(pieces, "key-8", 400).serials) < 15
    everything = filled(lambda n: None, 100_000, 500, followed={None})
    assert 1.9 * BUDGET < sum(piece.nbytes for piece in everything) < 2.1 * BUDGET


@pytest.mark.parametrize("key", ["a", None])
@pytest.mark.parametrize(
    ("around", "first"), [(None, 7400), (4000, 3602), (7990, 7400), (10, 0), (-5, 0)]
)
def test_picks_the_latest_events_or_those_around_one(key, around, first):
    pieces = filled(lambda n: "b" if n % 2 else key, 8000, 100)
    picked = pick(pieces, key, 300, around)
    assert picked.serials.tolist() == list(range(first, first + 600, 2))
    assert (picked.high[:, 0] == picked.serials + 1).all()
