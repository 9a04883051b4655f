"""A file as people save it gives the events of the clean file, or a message that says why not."""

import gzip
import json
import re
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_detector.errors import InputError, SettingsError
from tests.support.reading import read_file

KEYS = ("007", "Kühler", "12")
RECORDS = [
    {
        "time": f"2024-03-{11 + n // 10} 08:{n:02}:00",
        "sensor": KEYS[n % 3],
        "temp": 20.25 + n % 7,
        "rpm": 1500 - n * n % 11 * 100,
    }
    for n in range(40)
]
CLEAN = "time,sensor,temp,rpm\n" + "".join(",".join(map(str, r.values())) + "\n" for r in RECORDS)
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
EXPECTED = (
    [[record["temp"], record["rpm"]] for record in RECORDS],
    [record["sensor"] for record in RECORDS],
    [record["time"].replace(" ", "T") for record in RECORDS],
    {},
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN)


def as_lines(change):
    return "".join(json.dumps(change(n, record)) + "\n" for n, record in enumerate(RECORDS))


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(" ", "T").replace(",", " "),
    "aligned": re.sub(r"([^,\n]+),?", lambda cell: f"{cell[1]:>21} ", CLEAN.replace(" ", "T")),
    "spaces, as numpy writes": "# " + CLEAN.replace(" ", "T").replace(",", " "),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": re.sub(r";1(\d00)\n", r";1.\1\n", GERMAN),
    "thousands commas": re.sub(r",1(\d00)\n", r',"1,\1"\n', CLEAN),
    "quoted decimal commas": QUOTED.replace(".", ","),
    "units in cells": CLEAN.replace(".25", ".25 °C"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line feed": CLEAN.rstrip(),
    "title lines": "Plant 7, hall 2\nExported,2024-04-01\n\n" + CLEAN,
    "settings above": "".join(f"Gain {n},{n}\n" for n in range(50)) + CLEAN,
    "padded title lines": "Readings;;;\n;;;\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "comments": "# logger 2\n" + CLEAN.replace("\n2024-03-12", "\n# restart\n2024-03-12"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "padded": CLEAN.replace(",", " , "),
    "upper-case header": CLEAN.replace("time,sensor,temp,rpm", "TIME,Sensor,Temp,RPM"),
    "quoted": QUOTED,
    "quoted and padded": QUOTED.replace(",", " , "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters but in the header": CLEAN.replace("0\n", "0,\n"),
    "row numbers": "".join(f"{n - 1 if n else ''},{x}\n" for n, x in enumerate(CLEAN.splitlines())),
    "notes over two lines": CLEAN.replace("rpm\n", "rpm,note\n").replace("0\n", '0,"a,\nb"\n'),
    "day first": re.sub(r"2024-03-(\d\d)", r"\1.03.2024", CLEAN),
    "month first": re.sub(r"2024-03-(\d\d) 0(8:\d\d):00", r"3/\1/24 \2 AM", CLEAN),
    "date and time apart": CLEAN.replace("time", "Date,Time").replace(" 08", ",08"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in parts": gzip.compress(CLEAN.encode()[:99]) + gzip.compress(CLEAN.encode()[99:]),
    "json lines": LINES,
    "json lines, gzip": gzip.compress(LINES.encode()),
    "json lines, bom and crlf": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "json lines, utf-16": LINES.encode("utf-16"),
    "json array": json.dumps(RECORDS),
    "json array, indented": json.dumps([r | {"note": '"}],\\'} for r in RECORDS], indent=2),
    "json objects, indented": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "numbers as strings": as_lines(lambda n, r: {name: str(value) for name, value in r.items()}),
    "some numbers as strings": as_lines(lambda n, r: r | {"temp": str(r["temp"])} if n % 2 else r),
    "changing order": as_lines(lambda n, r: dict(sorted(r.items(), reverse=n % 2)) if n else r),
    "integer keys": LINES.replace('"12"', "12"),
    "nested": as_lines(
        lambda n, r: (
            {"meta": {"time": r["time"], "sensor": r["sensor"]}} | {"v": [r["temp"], r["rpm"]]}
        )
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_events(read, form):
    found = read(FORMS[form])
    assert found.events == EXPECTED
    assert found.rejects == []


@pytest.mark.parametrize("form", FORMS)
def test_the_size_of_reads_changes_nothing(read, form, monkeypatch):
    whole = read(FORMS[form])
    monkeypatch.setattr("stream_detector.connectors.files.stream.CHUNK_BYTES", 211)
    assert read(FORMS[form]) == whole


def test_parquet_with_nested_and_typed_columns(tmp_path):
    table = pa.Table.from_pylist(RECORDS)
    table = pa.table(
        {
            "time": table["time"].cast(pa.timestamp("ms")),
            "sensor": table["sensor"].dictionary_encode(),
            "motor": [{"temp": r["temp"], "rpm": r["rpm"]} for r in RECORDS],
            "history": [[1, 2]] * len(RECORDS),
        }
    )
    pq.write_table(table, tmp_path / "data", row_group_size=7)
    found = read_file(tmp_path / "data")
    assert found.events == EXPECTED
    assert found.roles.features == ("motor.temp", "motor.rpm")


def test_parquet_durations_are_seconds(tmp_path):
    elapsed = pa.array([0, 1_500_000_000, 3_000_000_000], pa.duration("ns"))
    wait = pa.array([250, 100, None], pa.duration("ms"))
    pq.write_table(pa.table({"time": elapsed, "wait": wait}), tmp_path / "data")
    found = read_file(tmp_path / "data")
    assert found.values[:2] == [[0.25], [0.1]]
    assert found.times[2] == "1970-01-01T00:00:03"


def test_a_file_without_a_header_loses_no_row(read):
    found = read(CLEAN.split("\n", 1)[1])
    assert found.events == EXPECTED
    assert found.roles.features == ("column3", "column4")


def test_a_row_of_units_is_only_rejected(read):
    found = read(CLEAN.replace("rpm\n", "rpm\nUTC,name,°C,1/min\n"))
    assert (found.events, found.faults) == (EXPECTED, [(2, "bad_time")])


def test_one_column_of_decimal_commas_is_not_two(read):
    assert read("value\n1,5\n2,25\n").values == [[1.5], [2.25]]
    assert read("a,b\n1,5\n2,25\n").values == [[1, 5], [2, 25]]


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "null", "NaN", "#N/A", "-", '""'])
def test_missing_cells_are_missing_not_zero(read, cell):
    assert read(f"a,b\n{cell},1\n2,3\n4,{cell}\n").values == [[None, 1], [2, 3], [4, None]]


def test_a_missing_only_value_is_still_an_event(read):
    assert (
        read("v\n1\nNA\n2\n").values
        == read('{"v":1}\n{"v":null}\n{"v":2}').values
        == [[1], [None], [2]]
    )


def test_columns_may_be_named_by_numbers(read):
    assert read(",0,1\n0,2.5,3.5\n1,4.5,5.5\n").roles.features == ("0", "1")
    assert read("sample,400,410,420\na,1.5,2.5,3.5\n").values == [[1.5, 2.5, 3.5]]


def test_a_file_with_its_newest_event_first_gets_a_warning(read, caplog):
    header, *rows = CLEAN.splitlines(keepends=True)
    assert read(header + "".join(reversed(rows))).times == EXPECTED[2][::-1]
    assert "newest events come first" in caplog.text


def test_json_has_bare_nan_null_and_booleans(read):
    found = read('{"a": NaN, "on": true}\n{"a": 2, "on": false}\n{"a": 1.5, "on": null}\n{"a": 3}')
    assert found.values == [[None, 1], [2, 0], [1.5, None], [3, None]]


@pytest.mark.parametrize("late", ["2.5", "2,5"])
def test_a_column_may_be_whole_or_empty_for_thousands_of_rows(read, late):
    found = read("a;b;c;d\n" + "7;;;\n" * 6000 + f"{late};{late};;late text\n")
    assert found.roles.features == ("a", "b")
    assert found.values[-2:] == [[7, None], [2.5, 2.5]]


def test_a_named_json_field_may_be_absent_for_thousands_of_rows(read):
    text = '{"x": 1}\n' * 6000 + '{"x": 2, "label": "fault"}\n'
    assert read(text, keep=("label",), ignore=("label",)).texts["label"][-2:] == [None, "fault"]
    with pytest.raises(SettingsError, match="unknown field 'lable'"):
        read(text, keep=("lable",))


def test_windows_1252_may_show_only_late(read, caplog):
    found = read(("sensor,v\n" + "a,1\n" * 6000 + "Tür €,2\n").encode("cp1252"))
    assert found.keys[-1] == "Tür €"
    assert caplog.text.count("read as Windows-1252") == 1


def test_other_encodings_are_named(read):
    assert read("sensor,v\n温度,2\n".encode("shift_jis"), encoding="shift_jis").keys == ["温度"]
    with pytest.raises(SettingsError, match="klingon"):
        read(CLEAN, encoding="klingon")


def test_dates_that_fit_both_orders_are_never_guessed(read):
    text = "date,v\n01/02/2024,1\n02/02/2024,2\n"
    with pytest.raises(InputError, match=r"01/02/2024.*--date-order"):
        read(text)
    assert read(text, date_order="day-first").times[0] == "2024-02-01T00:00:00"
    assert read(text, date_order="month-first").times[0] == "2024-01-02T00:00:00"


def test_a_date_beyond_the_sample_settles_the_order(read):
    found = read("time,v\n" + "01/02/2024 10:00,1\n" * 6000 + "13/02/2024 10:00,1\n")
    assert (found.times[0], found.rejects) == ("2024-02-01T10:00:00", [])


@pytest.mark.parametrize("text", ['k,v\na,"1,234"\na,950\n', "k;v\na;1.234\na;950\n"])
def test_thousands_or_decimals_are_never_guessed(read, text):
    with pytest.raises(InputError, match=r"1.234.*--decimal"):
        read(text)
    assert {read(text, decimal=mark).values[0][0] for mark in ".,"} == {1234, 1.234}


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds(read):
    text = "time,v\n45292.5,1\n45292.75,2\n"
    with pytest.raises(InputError, match="--time-format excel"):
        read(text)
    assert read(text, time_format="excel").times == ["2024-01-01T12:00:00", "2024-01-01T18:00:00"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no records"),
        ("time,temp\n", "no records"),
        ("[]", "no records"),
        ("name,city\nAda,Rome\nBo,Oslo\n", "no table with numbers"),
        ('{"name": "Ada"}\n', "no field holds numbers"),
        ('{"a": oops}\n{"a": oops}\n', "none of the first 2 records"),
        ("time,v\nyesterday,1\n", "--time-format"),
        (b"PK\x03\x04rest", "save the sheet as CSV"),
        (b"PAR1 and then nothing", "Parquet"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\n", "not text"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        ('[{"a": 1}, {"a": 2', "breaks off at element 2"),
    ],
)
def test_unusable_input_is_refused_with_its_name_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"input: .*{message}"):
        read(content)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=f"can't read {path}"):
            read_file(path)


def test_a_space_may_part_cells_or_thousands(read):
    lines = "".join(f"{n} {500 + n * n % 7}\n" for n in range(1, 9))
    with pytest.raises(InputError, match="'1 501' may be one number or several; set --delimiter"):
        read(lines)
    assert read(lines, delimiter="space").values[0] == [1, 501]
    assert read(lines, delimiter="tab").values[0] == [1501]
    assert read("power\n" + lines).values[0] == [1501]
    assert read(lines + "9 7\n").values[0] == [1, 501]


def test_an_array_of_arrays_is_refused_for_what_it_is(read):
    with pytest.raises(InputError, match="object"):
        read("[[1.5, 2], [2.5, 3]]")


@pytest.mark.parametrize(("later", "features"), [(1, 1), (7, 2)])
def test_an_unnamed_column_of_zeros_is_judged_by_what_comes_later(read, later, features):
    found = read("".join(f"{n % 13}.5,{later * (n == 2500)}\n" for n in range(3000)))
    assert found.roles.features == ("column1", "column2")[:features]


@pytest.mark.parametrize("names", [("Bonn", "Rome"), ("17", "4")])
@pytest.mark.parametrize("rows", [600, 40_000])
def test_a_file_of_one_series_after_another_is_keyed(read, names, rows):
    def table(restarts):
        lines = (
            f"{1_700_000_000 + 60 * (n % rows if restarts else n)},{names[n // rows]},{n % 13}.5\n"
            for n in range(2 * rows)
        )
        return "time,kiln,temp\n" + "".join(lines)

    found = read(table(restarts=True))
    assert (found.keys, found.roles.features) == ([names[0]] * rows + [names[1]] * rows, ("temp",))
    assert read(table(restarts=False)).roles.key == ()


def test_events_wrapped_in_an_object_are_refused_with_the_way_out(read):
    with pytest.raises(InputError, match="take the events out, as with jq"):
        read('{"data": [{"temp": 1.5}, {"temp": 2.5}]}')


def test_a_day_beyond_the_sample_shows_which_end_is_the_year(read):
    def table(*days):
        return "time,temp\n" + "".join(f"{day} 08:00,1.5\n" * 1500 for day in days)

    assert read(table("24-03-01", "25-03-01")).times[-1] == "2001-03-25T08:00:00"
    with pytest.raises(InputError, match="may start with the year"):
        read(table("24-03-01", "24-03-02"))
