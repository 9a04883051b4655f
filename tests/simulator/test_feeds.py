import tracemalloc
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest

from simulator import SCENARIOS, Fault, ParameterError, feed, tally

every_scenario = pytest.mark.parametrize("scenario", SCENARIOS)


def whole(scenario, events, seed=0, **parameters):
    chunks = list(feed(scenario, events, seed, **parameters))
    faults = [fault for chunk in chunks for fault in chunk.faults]
    return pa.concat_tables(chunk.table() for chunk in chunks), faults


@every_scenario
def test_chunk_size_and_event_count_change_nothing(scenario):
    table, faults = whole(scenario, 90_000)
    assert len(table) == 90_000 and faults
    assert whole(scenario, 90_000, chunk=777) == (table, faults)
    shorter, fewer = whole(scenario, 70_001)
    assert shorter == table[:70_001]
    assert fewer == [fault for fault in faults if fault.start <= shorter["time"][-1].as_py()]


@every_scenario
@pytest.mark.parametrize("skip", [1, 32_700, 32_768, 123_456])
def test_a_feed_resumes_anywhere(scenario, skip):
    table, faults = whole(scenario, 140_000, fault_rate=0.002)
    _, before = whole(scenario, skip, fault_rate=0.002)
    rest, after = whole(scenario, 140_000, skip=skip, fault_rate=0.002)
    assert rest == table[skip:]
    assert before + after == faults


@every_scenario
def test_seeds_differ(scenario):
    assert whole(scenario, 100, seed=1)[0] != whole(scenario, 100, seed=2)[0]


@every_scenario
@pytest.mark.parametrize("keys", [1, 7, 200_000])
def test_time_runs_forward_at_the_asked_pace(scenario, keys):
    start = datetime(2030, 5, 6, 7, tzinfo=UTC)
    interval = 3 * 86_400 * keys / 100_000  # so that the feed spans three days
    table, _ = whole(scenario, 100_000, keys=keys, interval=interval, start=start, fault_rate=0)
    times = table["time"].to_numpy()
    assert (np.diff(times) >= np.timedelta64(0)).all()
    assert start <= table["time"][0].as_py() < start + timedelta(minutes=1)
    assert (times[-1] - times[0]) / np.timedelta64(1, "D") == pytest.approx(3, rel=0.02)
    assert min(keys, 30_000) <= len(table.column(1).unique()) <= keys


@every_scenario
def test_a_fault_rate_of_zero_is_clean(scenario):
    table, faults = whole(scenario, 150_000, fault_rate=0)
    assert not faults and not table["label"].to_numpy().any()


@every_scenario
def test_labels_lie_within_the_listed_faults(scenario):
    table, faults = whole(scenario, 200_000)
    labelled = table.filter(table["label"].to_numpy() == 1)
    moments = zip(labelled.column(1).to_pylist(), labelled["time"].to_pylist(), strict=True)
    result = tally(faults, moments)
    assert result.false_incidents == 0
    assert set(result.missed) <= {"silent"}
    assert "label" not in next(feed(scenario)).features


@every_scenario
def test_an_endless_feed_has_flat_memory(scenario):
    chunks, held = feed(scenario), []
    tracemalloc.start()
    for _ in range(3):
        assert sum(1 for _ in islice(chunks, 5)) == 5
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] < 1.1 * held[0]


@pytest.mark.parametrize("features", [1, 2, 8])
def test_blobs_are_apart_and_outliers_far_from_all(features):
    from sklearn.cluster import KMeans

    (chunk,) = feed("blobs", 5000, features=features, fault_rate=0.02)
    model = KMeans(5, n_init=3, random_state=0).fit(chunk.values[~chunk.labels])
    assert np.sort(model.transform(model.cluster_centers_))[:, 1].min() > 9.8
    distance = model.transform(chunk.values).min(axis=1)
    assert distance[~chunk.labels].max() < 7 and distance[chunk.labels].min() > 9.8
    assert chunk.labels.mean() == pytest.approx(0.02, abs=0.007)


def test_transactions_are_skewed_and_frauds_are_of_their_kind():
    table, faults = whole("transactions", 300_000)
    frame = table.to_pandas()
    assert frame.transaction_id.is_unique
    activity = frame.card_id.value_counts()
    assert activity.head(len(activity) // 10).sum() > 0.3 * len(frame)
    assert frame.amount.mean() > 1.3 * frame.amount.median() and frame.amount.min() > 0
    assert min(Counter(fault.kind for fault in faults).values()) > 20

    cards = dict(iter(frame.groupby("card_id")))
    for fault in faults:
        card = cards[fault.key]
        honest = card[card.label == 0]
        burst = card[(card.label == 1) & card.time.between(fault.start, fault.end)]
        if len(honest) < 50:
            continue
        usual = honest.amount.median()
        assert {
            "card_testing": len(burst) >= 5 and burst.amount.max() <= 3,
            "spending_spree": len(burst) >= 4 and burst.amount.min() > 1.7 * usual,
            "cloned_card": len(burst) >= 3 and honest.country.mode()[0] not in set(burst.country),
            "large_payment": burst.amount.max() > 6 * usual,
        }[fault.kind], fault


@pytest.mark.parametrize(
    ("scenario", "parameters", "message"),
    [
        ("pumps", {}, "unknown scenario 'pumps'; there are blobs, sensors"),
        ("sensors", {"kyes": 3}, "no parameter 'kyes'; it has .*keys"),
        ("transactions", {"inject": ["spike:*@1"]}, "no parameter 'inject'"),
        ("sensors", {"keys": 0}, ">= 1 - at `keys`"),
        ("sensors", {"events": "many"}, "at `events`"),
        ("sensors", {"interval": float("nan")}, "at `interval`"),
        ("sensors", {"fault_rate": 0.1}, "at most 0.002"),
        ("sensors", {"inject": ["fire:pump-0001@5"]}, "KIND is one of spike"),
        ("sensors", {"inject": ["spike:pump-1@5"]}, "pump-0000 to pump-0099"),
        ("sensors", {"inject": ["spike:*@noon"]}, "neither a reading's number nor an ISO time"),
        ("sensors", {"inject": ["spike:*@1999-01-01"]}, "starts later"),
        ("blobs", {"interval": 2_592_000, "fault_rate": 0.5, "skip": 10**6}, "between 1970 and"),
        ("transactions", {"keys": 1, "interval": 2_592_000}, "between 1970 and 2200"),
        ("sensors", {"start": "9999-12-31T23:00:00"}, "between 1970 and 2200"),
    ],
)
def test_bad_parameters_are_named(scenario, parameters, message):
    with pytest.raises(ParameterError, match=message):
        next(feed(scenario, **parameters))


def test_tally():
    def at(minute):
        return datetime(2026, 1, 1, 0, minute, tzinfo=UTC)

    faults = [
        Fault("a", "spike", at(1), at(1)),
        Fault("a", "stuck", at(10), at(20)),
        Fault("b", "stuck", at(10), at(20)),
        Fault("b", "silent", at(40), at(59)),
    ]
    incidents = [("a", at(2)), ("a", at(10)), ("a", at(20)), ("c", at(15)), ("b", at(45))]
    result = tally(faults, incidents, until=at(50))
    assert (result.caught, result.missed) == ({"stuck": 1}, {"spike": 1, "stuck": 1})
    assert (result.real_incidents, result.false_incidents) == (3, 2)
    assert (result.recall, result.precision) == (1 / 3, 3 / 5)
    lenient = tally(faults, incidents, grace=timedelta(minutes=1))
    assert lenient.caught == {"spike": 1, "stuck": 1, "silent": 1}
