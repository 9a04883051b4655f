import logging
import random
from datetime import datetime

import pyarrow as pa
import pytest

from stream_detector.errors import InputError, SettingsError
from stream_detector.events.decoding import Decoder
from stream_detector.events.roles import FieldOptions
from tests.support.reading import gather

N = 200
RANDOM = random.Random(0)
READINGS = [RANDOM.gauss(50, 5) for _ in range(N)]
COUNTS = [RANDOM.randrange(1000) for _ in range(N)]
TIMES = [f"2024-01-01T{n // 60:02}:{n % 60:02}:00Z" for n in range(N)]
UNIQUE = [f"{RANDOM.getrandbits(80):x}" for _ in range(N)]


def among(*values):
    return [RANDOM.choice(values) for _ in range(N)]


def read(columns, live=False, **options):
    decoder = Decoder(FieldOptions(**options), live=live)
    return gather(decoder.decode_table(pa.table(columns), range(N)))


PAYMENTS = {
    "transaction_id": UNIQUE,
    "created_at": TIMES,
    "merchant_id": among(11, 12, 13),
    "cardNumber": [4_000_000_000_000_000 + count for count in COUNTS],
    "amount": READINGS,
    "country": among("DE", "FR", "NA"),
    "mcc": among(5411, 5812),
    "description": among("weekly shop", "lunch"),
    "is_fraud": among(0, 1),
}


@pytest.mark.parametrize("live", [False, True])
def test_payments(live, caplog):
    with caplog.at_level(logging.INFO):
        found = read(PAYMENTS, live)
    assert caplog.messages == [
        "time: created_at; key: cardNumber; features: amount; categories: merchant_id, country, "
        "mcc; kept: transaction_id; left out: description (free text), is_fraud (label)"
    ]
    assert found.texts["country"] == PAYMENTS["country"]


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("Unnamed: 0", list(range(N)), "row number"),
        ("n", list(range(5, N + 5)), "row number"),
        ("index", COUNTS, "row number"),
        ("batchId", COUNTS, "id"),
        ("hour", among(1, 2), "part of a date"),
        ("Class", among(0, 1), "label"),
        ("ground_truth", among(True, False), "label"),
        ("ingest_ts", [1_700_000_000_000 + 77 * n for n in range(N)], "another time"),
        ("tx_time_seconds", sorted(COUNTS), "another time"),
        ("vendor", ["north"] * N, "constant"),
        ("what", among("the quick brown fox jumps", "over the very lazy dog"), "free text"),
        ("token", UNIQUE, "seldom repeats"),
    ],
)
def test_what_is_left_out(name, values, why):
    roles = read({"time": TIMES, "sensor": among("a", "b"), name: values, "x": READINGS}).roles
    assert (roles.features, roles.categories, roles.left_out) == (("x",), (), {name: why})


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "heat_index",
        "humid",
        "target_temp",
        "response_time",
        "sensor_1",
        "cpu_user",
        "y",
        "t",
        "num_items",
    ],
)
def test_readings_with_misleading_names_are_features(name, live):
    for values in (READINGS, COUNTS):
        assert read({"x": READINGS, name: values}, live).roles.features == ("x", name)


@pytest.mark.parametrize(
    "name", ["fault_current", "time_to_failure", "offset", "engine", "power_ref"]
)
def test_fractions_are_readings(name):
    assert read({"x": READINGS, name: READINGS}).roles.features == ("x", name)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sensor", among(1, 2, 3)),
        ("id", among("a", "b")),
        ("well", among("a", "b")),
        ("host", ["a"] * N),
    ],
)
def test_keys(name, values):
    assert read({"status": among("ok", "busy"), name: values, "x": READINGS}).roles.key == (name,)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("thing", "metric"), [("sensor", "metric"), ("device", "sensor"), ("host", "name")]
)
def test_a_long_form_feed_has_a_key_of_two_fields(live, thing, metric):
    found = read({thing: among("a1"), metric: among("temp", "rpm"), "value": READINGS}, live)
    assert set(found.keys) == {"a1/temp", "a1/rpm"}


def test_words_for_switches_do_not_make_text_a_feature():
    columns = {"country": among("NO", "NO", "SE"), "state": among("on", "off", "idle")}
    assert read(columns | {"x": READINGS}).roles.categories == ("country", "state")


def test_a_sensor_that_mostly_fails_is_still_a_feature():
    failing = ["ERR"] * 150 + list(map(str, READINGS[150:]))
    assert read({"x": READINGS, "y": failing}).roles.features == ("x", "y")


def test_options_override():
    options = {"key": ("Country", "mcc"), "features": ("is_fraud", "amount"), "keep": ("amount",)}
    roles = read(PAYMENTS, categories=("description",), ignore=("created_at",), **options).roles
    assert (roles.key, roles.features) == (("country", "mcc"), ("is_fraud", "amount"))
    assert (roles.time, roles.categories) == (None, ("description",))
    assert roles.keep == ("amount", "transaction_id")


def test_a_field_that_is_only_copied_is_named_once():
    told = str(read({"x": READINGS, "z": COUNTS}, keep=("z",), ignore=("z",)).roles)
    assert told == "time: none; key: none; features: x; kept: z (not judged)"


def test_keeping_a_field_does_not_change_its_role():
    roles = read(PAYMENTS, keep=("amount", "cardNumber")).roles
    assert (roles.features, roles.key) == (("amount",), ("cardNumber",))


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("option", ["key", "features", "categories", "ignore", "keep"])
def test_a_misspelt_field_is_refused_with_the_nearest(option, live):
    with pytest.raises(SettingsError, match=f"--{option}: .*'amuont'; did you mean 'amount'"):
        read(PAYMENTS, live, **{option: ("amuont",)})


def test_text_is_refused_as_a_feature():
    with pytest.raises(InputError, match="'country' holds no numbers"):
        read(PAYMENTS, features=("country",))


RARE = [int(n % 40 == 7) for n in range(N)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("y", RARE),
        ("is_spike", RARE),
        ("anomaly_injected", RARE),
        ("true_cluster", among(0, 1, 2, -1)),
        ("result", [("normal", "Anomaly")[rare] for rare in RARE]),
    ],
)
def test_a_label_is_told_by_its_name_and_values(name, values):
    roles = read({"x": READINGS, name: values}).roles
    assert (roles.features, roles.key, roles.left_out) == (("x",), (), {name: "label"})


def test_a_named_cluster_is_a_key_and_a_resting_axis_a_feature():
    roles = read({"cluster": among("east", "west"), "x": READINGS, "y": [0] * N}).roles
    assert (roles.key, roles.features) == (("cluster",), ("x", "y"))


def test_text_with_one_usual_value_is_a_key_only_if_the_file_is_sorted_by_it():
    levels = [("INFO", "ERROR")[rare] for rare in RARE]
    roles = read({"level": levels, "x": READINGS}).roles
    assert (roles.key, roles.categories) == ((), ("level",))
    assert read({"well": ["a"] * (N - 9) + ["b"] * 9, "x": READINGS}).roles.key == ("well",)


def test_shuffled_row_numbers_are_left_out():
    roles = read({"point": RANDOM.sample(range(N), N), "x": READINGS}).roles
    assert roles.left_out == {"point": "row number"}


def test_a_nested_id_that_repeats_is_a_key():
    roles = read({"dev.id": among(1, 2, 3), "payload.id": UNIQUE, "x": READINGS}).roles
    assert (roles.key, roles.keep) == (("dev.id",), ("payload.id",))


def test_series_that_share_their_times_are_told_apart():
    shared = {"time": [TIMES[n // 4] for n in range(N)], "x": READINGS}
    assert read(shared | {"city": list("abcd") * (N // 4)}).roles.key == ("city",)
    assert read(shared | {"city": among(*"abcd")}).roles.key == ()
    sites = {"site": list("aabb") * (N // 4), "sensor": ["s1", "s2"] * (N // 2)}
    assert set(read(shared | sites).keys) == {"a/s1", "a/s2", "b/s1", "b/s2"}


def test_a_clock_is_the_time_under_any_name_but_a_counter_is_not():
    clock = [1_700_000_000 + 60 * n for n in range(N)]
    counter = [tick + count // 20 for tick, count in zip(clock, COUNTS, strict=True)]
    assert read({"bytes": counter, "collected": clock}).roles.time == "collected"
    assert read({"bytes": counter, "x": READINGS}).roles.time is None
    assert read({"column1": counter, "column2": READINGS}).roles.time == "column1"
    assert read({"elapsed_s": [n / 2 for n in range(N)], "x": READINGS}).roles.time == "elapsed_s"
    assert read({"elapsed_s": READINGS}).roles.features == ("elapsed_s",)


def levels(keys):
    """Readings whose level depends on the key, in no order of size."""
    level = dict(zip(sorted(set(keys)), (50, 10, 90, 70, 30), strict=False))
    return [RANDOM.gauss(level[key], 1) for key in keys]


@pytest.mark.parametrize("ids", [(11, 12, 13, 14, 15), ("inlet", "outlet")])
def test_a_key_under_an_unknown_name_shows_in_the_values(ids):
    mixed, turns = among(*ids), list(ids) * (N // len(ids))
    shared = [TIMES[n // len(ids)] for n in range(N)]
    for time, keys, x in (
        (TIMES, mixed, levels(mixed)),
        (TIMES, turns, levels(turns)),
        (shared, turns, READINGS),
    ):
        roles = read({"time": time, "kiln": keys, "x": x}).roles
        assert (roles.key, roles.features) == (("kiln",), ("x",))


def test_named_series_may_follow_one_another():
    keys = sorted(among("inlet", "outlet"))
    assert read({"time": TIMES, "kiln": keys, "x": levels(keys)}).roles.key == ("kiln",)
    assert read({"time": TIMES, "kiln": keys, "x": READINGS}).roles.key == ()


def test_whole_numbers_that_part_no_series_stay_features():
    pieces = among(1, 2, 3, 4, 5)
    price = [RANDOM.gauss(10 * count, 1) for count in pieces]
    columns = {"time": TIMES, "pieces": pieces, "saw": [n % 8 for n in range(N)], "price": price}
    roles = read(columns).roles
    assert (roles.key, roles.features) == ((), ("pieces", "saw", "price"))


def test_evenly_spread_words_are_a_category():
    crew = [("early", "late")[n // 25 % 2] for n in range(N)]
    columns = {"time": TIMES, "wind": among(*"NESW"), "crew": crew, "x": levels(crew)}
    roles = read(columns).roles
    assert (roles.key, roles.categories) == ((), ("wind", "crew"))
    assert read(columns | {"kiln": among("K-1", "K-2")}).roles.key == ("kiln",)


@pytest.mark.parametrize("live", [False, True])
def test_an_unnamed_column_of_0_and_1_is_a_label(live):
    roles = read({"column1": READINGS, "column2": RARE}, live).roles
    assert (roles.features, roles.left_out) == (("column1",), {"column2": "label"})
    assert read({"column1": RARE}, live).roles.features == ("column1",)


def test_of_many_unnamed_switches_only_the_last_is_a_label():
    switches = {f"column{n}": among(0, 1) for n in range(2, 6)}
    assert read({"column1": READINGS} | switches).roles.left_out == {"column5": "label"}


@pytest.mark.parametrize("name", ["TX_FRAUD_SCENARIO", "chargeback", "sku", "Card Last4", "ITEMID"])
def test_labels_and_codes_of_payments_are_no_features(name):
    assert read({"card": among("a", "b"), "x": READINGS, name: RARE}).roles.features == ("x",)


def test_keys_that_take_turns_are_all_sampled():
    keys = ["1A", "2B", "3C", "4D", "5E", "6F"] * 167
    found = gather(
        Decoder().decode_table(pa.table({"tag": keys, "x": (READINGS * 6)[:1002]}), range(1002))
    )
    assert (found.roles.features, found.rejects) == (("x",), [])


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("pattern", ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%a %b %d %H:%M:%S %Y"])
def test_a_month_is_read_as_its_first_day(pattern, live):
    months = [datetime(1990 + n // 12, n % 12 + 1, 1) for n in range(N)]
    found = read({"Month": [month.strftime(pattern) for month in months], "x": READINGS}, live)
    assert found.times == [month.isoformat() for month in months]


def test_a_date_of_only_a_year_or_month_is_no_count_of_seconds():
    months = [200001 + n // 12 * 100 + n % 12 for n in range(N)]
    assert read({"date": months, "x": READINGS}).times[13] == "2001-02-01T00:00:00"
    assert read({"date": list(range(1800, 2000)), "x": READINGS}).times[1] == "1801-01-01T00:00:00"


def test_the_month_in_which_a_card_expires_is_not_the_time():
    roles = read({"expires": among("03/2027", "11/2028"), "x": READINGS}).roles
    assert (roles.time, roles.key) == (None, ())


def test_of_several_times_the_one_in_order_is_the_events_own():
    columns = {"signup_time": RANDOM.sample(TIMES, N), "paid_at": TIMES, "x": READINGS}
    assert read(columns).roles.time == "paid_at"


def test_a_time_of_day_joins_its_date_but_a_duration_does_not():
    clocks = [time[11:19] for time in TIMES]
    found = read({"Date": [20240101] * N, "Time": clocks, "x": READINGS})
    assert found.times == [time[:-1] for time in TIMES]
    assert read({"date": ["2024-01-01"] * N, "duration": clocks, "x": READINGS}).roles.clock is None


def test_24_o_clock_ends_the_day():
    found = read({"time": ["2024-02-29 24:00"] * N, "x": READINGS})
    assert found.times == ["2024-03-01T00:00:00"] * N


def test_dates_that_may_start_with_a_short_year_are_not_guessed():
    columns = {"date": [f"24-03-{n // 10 + 1:02}" for n in range(N)], "x": READINGS}
    with pytest.raises(InputError, match="may start with the year; set --time-format"):
        read(columns)
    assert read(columns, time_format="%y-%m-%d").times[-1] == "2024-03-20T00:00:00"
    columns["date"] = [f"{n // 10 + 1:02}-03-24" for n in range(N)]
    assert read(columns).times[-1] == "2024-03-20T00:00:00"


@pytest.mark.parametrize("currency", ["EUR ", "R$ ", "US$"])
def test_a_currency_code_may_come_before_the_amount(currency):
    found = read({"amount": [f"{currency}{value:.2f}" for value in READINGS]})
    assert found.values == [[round(value, 2)] for value in READINGS]


def test_an_amount_in_several_currencies_is_not_dropped_silently():
    columns = {"amount": [f"{'$€£'[n % 3]}{v:.2f}" for n, v in enumerate(READINGS)], "x": COUNTS}
    with pytest.raises(InputError, match=r"'amount' mixes units or currencies .*--ignore"):
        read(columns)
    assert read(columns, ignore=("amount",)).roles.features == ("x",)


def test_an_ip_address_is_no_number_with_thousands():
    roles = read({"src": among("192.168.100.101", "192.168.100.102"), "x": READINGS}).roles
    assert (roles.key, roles.features) == (("src",), ("x",))


def test_row_numbers_with_gaps_are_left_out():
    roles = read({"n": [n + n // 10 for n in range(N)], "x": READINGS}).roles
    assert roles.left_out == {"n": "row number"}


def test_long_numbers_that_keep_coming_back_are_a_key():
    assert read({"holder": among(48211903, 77120456), "x": READINGS}).roles.key == ("holder",)
    assert read({"hertz": among(50000001, 50000002), "x": READINGS}).roles.key == ()
