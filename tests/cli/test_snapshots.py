import json
import zlib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_detector.errors import StateError
from stream_detector.service import snapshots
from tests.support.command import readings, save

SNAPSHOT = Path("state/snapshot")
HEADER = snapshots._HEADER
fuzz = settings(
    derandomize=True, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from([2**62, 10**6])
    | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=4,
)


@pytest.fixture
def good(run, tmp_path):
    run(save(tmp_path / "feed.csv", readings(60)), "--state", "state", "--to", "out.jsonl")
    return SNAPSHOT.read_bytes()


def test_state_is_for_its_owner_only(good):
    assert SNAPSHOT.stat().st_mode & 0o077 == 0


def test_any_cut_and_any_changed_byte_is_noticed(good):
    for place in [*range(HEADER.size + 20), *range(0, len(good), len(good) // 100)]:
        changed = bytearray(good)
        changed[place] ^= 0x81
        for damaged in (good[:place], changed, good + good[: place + 1]):
            SNAPSHOT.write_bytes(damaged)
            with pytest.raises(StateError, match="state/snapshot: "):
                snapshots.read_snapshot("state")


def test_a_later_format_is_named(good):
    magic, _, *rest = HEADER.unpack_from(good)
    SNAPSHOT.write_bytes(HEADER.pack(magic, 2, *rest) + good[HEADER.size :])
    with pytest.raises(StateError, match="format 2, which needs a later release"):
        snapshots.read_snapshot("state")


def places(node):
    for name, value in node.items():
        yield node, name
        if isinstance(value, dict):
            yield from places(value)


@fuzz
@given(place=st.integers(0, 100), value=json_values)
def test_no_manifest_with_a_valid_checksum_crashes_a_run(good, run, place, value):
    magic, version, size, *_ = HEADER.unpack_from(good)
    manifest, models = json.loads(good[HEADER.size :][:size]), good[HEADER.size + size :]
    choices = list(places(manifest))
    node, name = choices[place % len(choices)]
    node[name] = value
    text = json.dumps(manifest).encode()
    header = HEADER.pack(magic, version, len(text), len(models), zlib.crc32(text + models))
    SNAPSHOT.write_bytes(header + text + models)
    outcome = run(save(Path("feed.csv"), readings(70)), "--state", "state", "--to", "out.jsonl")
    assert outcome.status == 0 or outcome.error
