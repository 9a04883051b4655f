import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_detector.errors import InputError, StateError
from tests.support.reading import Read, read_file

RECORDS = [{"sensor": "a", "temp": n / 4, "rpm": n * n % 7} for n in range(30)]


def save(path, records):
    if path.suffix == ".parquet":
        return pq.write_table(pa.Table.from_pylist(records), path, row_group_size=8)
    if path.suffix == ".json":
        return path.write_text(json.dumps(records))
    if path.suffix == ".jsonl":
        return path.write_text("".join(json.dumps(record) + "\n" for record in records))
    rows = [records[0], *(record.values() for record in records)]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows).encode()
    return path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


@pytest.fixture(params=["a.csv", "a.csv.gz", "a.jsonl", "a.json", "a.parquet"])
def path(request, tmp_path):
    return tmp_path / request.param


def test_a_file_that_has_grown_continues(path):
    save(path, RECORDS[:19])
    before = read_file(path)
    assert read_file(path, before.roles, before.end).values == []
    save(path, RECORDS)
    after, whole = read_file(path, before.roles, before.end), read_file(path)
    assert before.values + after.values == whole.values
    assert before.positions + after.positions == whole.positions


def test_a_file_that_has_shrunk_is_refused(path):
    save(path, RECORDS)
    before = read_file(path)
    save(path, RECORDS[:9])
    with pytest.raises(InputError, match="where the state left off"):
        read_file(path, before.roles, before.end)


def test_stored_features_map_by_name(path):
    save(path, RECORDS)
    before = read_file(path)
    save(path, [{"RPM": r["rpm"], "sensor": "a", "Temp": r["temp"]} for r in RECORDS])
    assert read_file(path, before.roles).values == before.values


def test_other_features_are_refused_with_the_difference(path):
    save(path, RECORDS)
    roles = read_file(path).roles
    save(path, [{"sensor": "a", "temp": r["temp"], "load": r["rpm"]} for r in RECORDS])
    with pytest.raises(StateError, match=r"lacks \[rpm\] and has \[load\]"):
        read_file(path, roles)
    with pytest.raises(StateError, match=r"\[temp, rpm\].*\[temp, load\]"):
        read_file(path, roles, features=("temp", "load"))


@pytest.mark.parametrize(
    ("begun", "rest"),
    [('{"a": 1, "b": 2}\n{"a": 3, ', '"b": 4}\n'), ("a,b\n1,2\n3", ",4\n")],
)
def test_a_half_written_last_line_is_read_again(read, begun, rest):
    before = read(begun)
    assert (before.values, len(before.rejects)) == ([[1, 2]], 1)
    assert read(begun + rest, roles=before.roles, start=before.end).values == [[3, 4]]


def test_with_stored_roles_there_may_be_only_corrections_or_nothing(read):
    roles = read("sensor,v\na,1\n").roles
    found = read('{"_control": "reset", "sensor": "a"}\n', roles=roles)
    assert [(control.action, control.key) for control in found.controls] == [("reset", "a")]
    assert read("", roles=roles) == read("sensor,v\n", roles=roles) == Read()


def test_the_next_file_may_spell_its_values_differently(read):
    roles = read("time,v\n03/13/2024,1.5\n").roles
    found = read("time;v\n02/03/2024;1.234,5\n14/03/2024;1.234\n", roles=roles)
    assert (found.times[0], found.values) == ("2024-03-02T00:00:00", [[1234.5], [1234]])


def test_resuming_inside_the_hour_that_comes_twice(read):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    text = "time,v\n" + "".join(f"2024-10-27 {clock},1\n" for clock in clocks)
    whole = read(text, timezone="Europe/Berlin")
    assert [time[11:16] for time in whole.times] == [
        "23:30",
        "00:00",
        "00:30",
        "01:00",
        "01:30",
        "02:00",
    ]
    assert read(text, roles=whole.roles, start=6, timezone="Europe/Berlin").times == whole.times[4:]
