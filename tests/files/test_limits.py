"""Past a limit the refusal is clear, and comes within a cap on memory and processor time."""

import gzip
import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_detector.events import limits
from stream_detector.events.limits import MIB

GOOD = b'{"sensor": "a", "x": 1}\n'
CAPPED_READER = """
import collections, json, resource, sys
from stream_detector.connectors.files import open_file, parquet
from stream_detector.errors import InputError

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.stdin:
    outcome = collections.Counter()
    try:
        for batch in open_file(path.strip()).batches():
            if batch is not None:
                outcome["events"] += len(batch)
                outcome.update(reject.reason for reject in batch.rejects)
    except InputError as error:
        outcome = str(error)
    print(json.dumps(outcome), flush=True)
"""


@pytest.fixture(scope="module")
def capped_reader():
    command = [sys.executable, "-c", CAPPED_READER]
    lean = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, env=os.environ | lean, **pipes) as process:
        yield process


@pytest.fixture
def outcome(capped_reader, tmp_path):
    """The counts of events and of rejects by reason, or the message of a refusal."""

    def read(content):
        path = tmp_path / "input"
        pq.write_table(content, path) if isinstance(content, pa.Table) else path.write_bytes(
            content
        )
        print(path, file=capped_reader.stdin)
        answer = json.loads(capped_reader.stdout.readline())
        path.unlink()
        return answer

    return read


def with_note(note):
    return GOOD[:-2] + b', "note": ' + note + b"}\n"


def test_record_size(outcome):
    below, above = (b'"' + b"x" * size + b'"' for size in (3 * MIB, 5 * MIB))
    assert outcome(GOOD + with_note(below) + with_note(above) + GOOD) == {
        "events": 3,
        "too_large": 1,
    }
    assert outcome(b"x,note\n1,a\n2,%b\n3,%b\n4,a\n" % (below, above)) == {
        "events": 3,
        "too_large": 1,
    }
    assert "element 2 is over the limit of 4 MiB" in outcome(
        b"[%b,%b]" % (GOOD, with_note(above * 3))
    )


def test_an_endless_line(outcome):
    assert "line 2 runs past 64 MiB" in outcome(
        gzip.compress(GOOD) + gzip.compress(b"x" * MIB) * 100
    )


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_nesting(outcome, opening, closing):
    depths = (limits.MAX_DEPTH - 1, limits.MAX_DEPTH, 500_000)
    nested = [with_note(opening * depth + b'"x"' + closing * depth) for depth in depths]
    assert outcome(b"".join([GOOD, *nested, GOOD])) == {"events": 3, "too_deep": 2}


def test_features_and_columns(outcome):
    def table(width):
        return (
            ",".join(f"f{n}" for n in range(width)) + "\n" + "1.5," * (width - 1) + "2\n"
        ).encode()

    assert outcome(table(limits.MAX_FEATURES)) == {"events": 1}
    assert "1,001 features are over the limit of 1,000" in outcome(table(1001))
    assert "columns are over the limit of 10,000" in outcome(table(300_000))


def test_a_record_with_too_many_fields_is_no_part_of_the_sample(outcome):
    crowded = json.dumps({f"f{n}": 1 for n in range(50_000)}).encode() + b"\n"
    assert outcome(GOOD + crowded + GOOD) == {"events": 2, "bad_key": 1}


def test_ever_new_fields(outcome):
    lines = [b'{"sensor": "a", "x": 1, "trace%d": "on or off"}\n' % n for n in range(15_000)]
    assert outcome(GOOD * 1000 + b"".join(lines)) == {"events": 16_000}


def test_short_records_of_a_wide_feed(outcome):
    wide = json.dumps({f"f{n}": 1.5 for n in range(1000)}).encode() + b"\n"
    assert outcome(wide + b'{"f0":1}\n' * 3000) == {"events": 3001}


def test_key_length(outcome):
    lines = [b"k" * size + b",1\n" for size in (1, limits.MAX_KEY_BYTES, limits.MAX_KEY_BYTES + 1)]
    assert outcome(b"sensor,x\n" + b"".join(lines)) == {"events": 2, "bad_key": 1}


def test_unpacked_size(outcome):
    bomb = gzip.compress(GOOD) + gzip.compress(b" " * MIB + b"\n") * 10_000
    assert "unpacks to over 500 times its size" in outcome(bomb)


def test_a_long_text_that_parquet_stores_once(outcome):
    rows = 20_000
    text = pa.DictionaryArray.from_arrays([0] * rows, ["k" * MIB])
    assert "unpacks to over 500 times" in outcome(pa.table({"sensor": text, "x": [1.5] * rows}))


def test_an_open_quote_takes_no_other_line_along(outcome):
    assert outcome(b'x,note\n1,"open\n' + b"2,a\n" * 1000) == {"events": 1000, "syntax": 1}
