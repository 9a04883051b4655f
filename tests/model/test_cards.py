"""Keys that report seldom and at random, many of them too new to judge themselves."""

import numpy as np
import pytest

from stream_detector import Detector
from tests.support.streams import START, every

EVENTS = 30_000
ROWS = np.arange(EVENTS)
SHARED_BY_THE_FEED = {
    "a day number": lambda random: ROWS // 1440,
    "a new price": lambda random: random.normal(size=EVENTS) + 20 * (ROWS > 9000),
    "an occasional fee": lambda random: 2.5 * (random.random(EVENTS) < 0.004),
    "a quantity": lambda random: random.geometric(0.9, EVENTS),
}


@pytest.mark.parametrize("name", SHARED_BY_THE_FEED)
def test_what_many_new_cards_do_does_not_page_for_each(random, name):
    values = np.column_stack([random.lognormal(3.4, 0.6, EVENTS), SHARED_BY_THE_FEED[name](random)])
    values[-1, 0] = 6000
    result = Detector().process(values, random.integers(15_000, size=EVENTS), every(60, EVENTS))
    assert result.alert.sum() <= 50
    assert result.alert[-1]


def test_one_new_card_cannot_teach_the_population(random):
    amounts = np.append(random.lognormal(3.4, 0.4, 5000), random.normal(9000, 100, 40))
    cards = np.append(np.arange(5000), np.full(40, 5000))
    assert Detector().process(amounts, cards).anomaly[5000:].all()


def test_a_new_card_is_judged_by_its_own_usual_amount(random):
    cards = np.tile(np.arange(2000), 10)
    usual = random.lognormal(3.4, 0.8, 2000)
    usual[-2:] = 200, 3
    amounts = usual[cards] * random.lognormal(0, 0.4, len(cards))
    amounts[-2:] = 200
    result = Detector().process(amounts, cards, every(60, len(cards)))
    assert result.anomaly[-2:].tolist() == [False, True]
    reason = result.reasons[len(cards) - 1]
    assert (reason.view, reason.population) == ("ratio", True)
    assert reason.features[0].expected == pytest.approx(amounts[1999:-1:2000].mean())


def test_a_payment_scores_about_as_rare_as_it_is(random):
    amounts = random.lognormal(3, 0.6, 5000)
    times = START + (random.exponential(6 * 3600, 5000).cumsum() * 1e9).astype("timedelta64[ns]")
    detector = Detector()
    detector.process(amounts, times=times)
    one_in_a_million = np.exp(3 + 0.6 * 4.75)
    result = detector.score([[one_in_a_million]], times=times[-1:] + np.timedelta64(6, "h"))
    assert 4.2 < result.score[0] < 6.5
    spreads_to_band = (np.log(result.reasons[0].features[0].high) - 3) / 0.6
    assert spreads_to_band == pytest.approx(3.09, abs=0.5)  # one in a thousand


@pytest.mark.parametrize("unit", ["D", "h"])
def test_payments_with_the_same_coarse_time_are_no_burst(random, unit):
    times = every(180, EVENTS).astype(f"datetime64[{unit}]")
    cards = random.integers(200, size=EVENTS)
    assert Detector().process(random.lognormal(3, 0.7, EVENTS), cards, times).alert.sum() <= 5


def test_amounts_with_a_power_law_tail_seldom_page(random):
    amounts, cards = 10 * (1 + random.pareto(1.5, EVENTS)), random.integers(100, size=EVENTS)
    assert Detector().process(amounts, cards, every(300, EVENTS)).alert.sum() <= 5


@pytest.mark.parametrize("history", [60, 300])
def test_a_lone_card_pages_for_thirty_times_its_usual_amount(random, history):
    gaps = random.exponential(6 * 3600, history + 1)
    times = START + (gaps.cumsum() * 1e9).astype("timedelta64[ns]")
    amounts = np.append(random.lognormal(np.log(30), 0.4, history), 900)
    assert Detector().process(amounts, times=times).alert[-1]
