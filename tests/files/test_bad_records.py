"""A bad record is one reject, with its line and reason, and its neighbours are unharmed."""

import random

import pytest

from stream_detector.errors import DetectorError, InputError

ROUNDS = 60

CSV_FAULTS = {
    "2024-01-01,a,oops,2": "bad_value",
    "2024-01-01,a,1": "syntax",
    "2024-01-01,a,1,5,2": "syntax",
    '2024-01-01,"a,1,2': "syntax",
    '2024-01-01,a,1,"2': "syntax",
    "2024-02-30,a,1,2": "bad_time",
    "9999-01-01,a,1,2": "bad_time",
    "2024-01-01,,1,2": "bad_key",
    "time,sensor,x,y": "bad_time",
}


@pytest.mark.parametrize("line", CSV_FAULTS)
@pytest.mark.parametrize("key", ["a", '"a"'])
def test_in_csv(read, line, key):
    good = [f"2024-01-01,{key},{n},{n * n}" for n in range(6)]
    found = read("\n".join(["time,sensor,x,y", *good[:3], line, *good[3:], ""]))
    assert found.faults == [(5, CSV_FAULTS[line])]
    assert found.rejects[0].raw == line.encode()
    assert found.values == [[n, n * n] for n in range(6)]
    assert found.positions == [2, 3, 4, 6, 7, 8]


@pytest.mark.parametrize("first", ["ERR,ERR", "1", "1,2,3"])
def test_a_bad_first_row_is_not_taken_for_the_header(read, first):
    found = read(f"x,y\n{first}\n1,2\n3,5\n4,4\n")
    assert (found.roles.features, len(found.values)) == (("x", "y"), 3)
    assert [reject.position for reject in found.rejects] == [2]


def test_a_quote_inside_a_cell_is_text(read):
    assert read('sensor,x\n5" pipe,1\n6" pipe,2\n').keys == ['5" pipe', '6" pipe']


def test_lines_are_counted_through_quoted_line_breaks(read):
    found = read('x,note\n1,"a\n\nb"\noops,c\n2,d\n')
    assert (found.positions, found.faults) == ([2, 6], [(5, "bad_value")])


def test_in_json_lines(read):
    found = read(
        b'"x": 0}\n{"x": 1}\n\n{"x":\n2}\n{"x": 3}{"x": 4}\n{"x": 5, "y": "\xff"}\n{"x": 6}\n',
        "a.jsonl",
    )
    assert (found.values, found.positions) == ([[1], [6]], [2, 8])
    assert found.faults == [
        (1, "syntax"),
        (4, "syntax"),
        (5, "syntax"),
        (6, "syntax"),
        (7, "encoding"),
    ]


def test_json_lines_that_add_up_to_the_right_count_are_still_judged_alone(read):
    found = read('{"x": 1}\n{"x": 2} {"x": 3}\n{"x":\n4}\n{"x": 5}\n')
    assert (found.values, found.positions) == ([[1], [5]], [1, 5])
    assert read('{"x": 1}\n{"x": 2}{"x": 3}\n{"x": 4}\n').faults == [(2, "syntax")]


def test_in_a_json_array(read):
    found = read('[{"x": 1}, {"x": oops}, null, [1, 2], {"x": 2}]')
    assert found.values == [[1], [2]]
    assert found.faults == [(2, "syntax"), (3, "not_an_object"), (4, "not_an_object")]


def test_a_reject_shows_no_value(read):
    found = read("card,amount\n1,2.5\n1,3.5\n1,x4111111111111111\n")
    assert found.rejects[0].detail == "amount: not a number"


def test_joined_files_with_their_columns_in_another_order_are_refused(read):
    with pytest.raises(InputError, match=r"line 4 .* another order"):
        read("x,y\n1,20\n2,30\ny,x\n40,3\n")


GOOD_STARTS = {
    "csv": b"time,sensor,x,note\n" + b"2024-01-01,a,1.5,ok\n" * 3,
    "jsonl": b'{"sensor": "a", "x": 1.5}\n' * 3,
    "json": b'[{"sensor": "a", "x": 1.5},\n',
}
SCRAPS = [
    *(b"2024-01-01,a,2,", b"2024-01-01,", b'{"sensor": "b", "x": 2}', b'"x"', b"1", b"a"),
    *(bytes([byte]) for byte in b'\n\n\n\r,,""" \\{}[]:#\xff\0'),
]


@pytest.mark.parametrize("kind", GOOD_STARTS)
def test_damage_reads_the_same_in_any_chunks_and_after_a_restart(read, kind, monkeypatch):
    roles = read(GOOD_STARTS[kind] + b"]" * (kind == "json")).roles

    def outcome(content, chunk_bytes, start=0):
        monkeypatch.setattr("stream_detector.connectors.files.stream.CHUNK_BYTES", chunk_bytes)
        try:
            return read(content, roles=roles, start=start, format=kind, delimiter=",")
        except DetectorError:
            return None

    choose = random.Random(0).choices
    for _ in range(ROUNDS):
        ending = b"]" if kind == "json" else b"\n"
        content = GOOD_STARTS[kind] + b"".join(choose(SCRAPS, k=25)) + ending
        whole = outcome(content, 10_000)
        assert outcome(content, 9) == whole, content
        if whole and whole.positions:
            start = whole.positions[-1]
            resumed = outcome(content, 10_000, start)
            assert resumed.values == whole.values[-1:], content
            assert resumed.rejects == [r for r in whole.rejects if r.position > start], content
