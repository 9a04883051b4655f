import os
import zlib

import pytest

from stream_detector.connectors.files import open_file
from tests.support.reading import gather


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    source = open_file(f"/dev/fd/{reading}")
    os.close(reading)
    with open(writing, "wb", buffering=0) as writer:
        yield writer, source
    source.close()


def next_batch(batches):
    """The source yields None while it waits, so this can't hang."""
    return next(batch for _, batch in zip(range(20), batches, strict=False) if batch is not None)


@pytest.mark.parametrize(
    ("header", "line"), [("", '{{"sensor": "a", "x": {}}}\n'), ("sensor,x\n", "a,{}\n")]
)
def test_lines_are_read_as_they_arrive(pipe, header, line):
    writer, source = pipe
    batches = source.batches()
    assert next(batches) is None
    writer.write(header.encode())
    for value in (1.5, 2.5):
        writer.write(line.format(value).encode())
        batch = next_batch(batches)
        assert (batch.values.tolist(), batch.keys.to_pylist()) == ([[value]], ["a"])
    assert source.progress() is None


def test_gzip_is_read_as_it_is_flushed(pipe):
    writer, source = pipe
    packer = zlib.compressobj(wbits=31)
    writer.write(packer.compress(b'{"x": 1}\n') + packer.flush(zlib.Z_SYNC_FLUSH))
    assert next_batch(source.batches()).values.tolist() == [[1]]


def test_bad_lines_before_the_first_good_one_are_rejected(pipe):
    writer, source = pipe
    writer.write(b'{"x": \n{"hello": "there"}\n{"x": 1}\n{"x": 2, "y": 3}')
    writer.close()
    found = gather(source.batches())
    assert (found.values, found.faults) == ([[1], [2]], [(1, "syntax"), (2, "no_features")])


def test_a_banner_may_come_before_the_json(pipe):
    writer, source = pipe
    batches = source.batches()
    writer.write(b"starting\nconnected\n")
    assert next(batches) is None
    writer.write(b'{"x": 1}\n')
    writer.close()
    found = gather(batches)
    assert (found.values, len(found.rejects)) == ([[1]], 2)


def test_a_column_that_is_empty_at_first_may_become_numbers_or_text(pipe):
    writer, source = pipe
    writer.write(b"a,b,c\n1,,\n2,3,hello\n")
    writer.close()
    assert gather(source.batches()).values == [[1, None, None], [2, 3, None]]


def test_a_file_shows_its_progress(tmp_path):
    (tmp_path / "a.csv").write_text("x\n" + f"1.{'5' * 50}\n" * 100_000)
    source = open_file(tmp_path / "a.csv")
    shares = [source.progress() for batch in source.batches() if batch]
    source.close()
    assert shares == sorted(shares)
    assert 0 < shares[0] < shares[-1] == 1
