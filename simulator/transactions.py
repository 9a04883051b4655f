"""Card payments. Honest cardholders also travel, try new shops and pay twice in ten minutes."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from simulator.chunk import Chunk, numbered
from simulator.scenario import BLOCK_EVENTS, DAY, Floats, Integers, Scenario, expand, log_between

COUNTRIES = pa.array(
    "DE FR GB NL ES IT PL US SE AT CH BE PT IE DK CZ TR CA BR TH MX AE".split()  # noqa: SIM905
)
HOME_COUNTRIES = 8  # the first so many
MERCHANTS = 2000
# Payments in each hour of the day, relative to each other.
RHYTHM = np.array(
    [3, 2, 1, 1, 1, 2, 3, 6, 8, 9, 10, 11, 13, 12, 11, 11, 12, 13, 13, 11, 9, 7, 5, 4]
)
DAY_SHARE = np.concatenate([[0], np.cumsum(RHYTHM)]) / RHYTHM.sum()

# Durations are in minutes at the default interval of 8 hours, and scale with the interval.
MINUTE = 1 / 480
FOLLOW_UPS = 0.06  # share of honest payments that come 2 to 60 minutes after another
NEW_SHOPS = 0.05  # share at a merchant outside the card's habit
ONLINE_ABROAD = 0.03  # share in the card's habitual second country
TRAVEL = 0.015  # share of five-day spells that a cardholder spends abroad
HONEST_START = 2000  # events of the feed before any fraud


class Fraud(NamedTuple):
    payments: tuple[int, int]
    minutes_apart: tuple[float, float]
    spreads_above: tuple[float, float]  # of the card's log amount
    abroad: float  # chance


FRAUDS = {
    "card_testing": Fraud((5, 15), (0.1, 1), (0, 0), 0.5),  # amounts of its own, below
    "spending_spree": Fraud((4, 9), (1, 10), (2, 4), 0),
    "cloned_card": Fraud((3, 6), (1, 15), (1, 3), 1),
    "large_payment": Fraud((1, 1), (1, 1), (5, 7), 0.3),
}
CARD_TESTING, TESTING_AMOUNTS = 0, (0.5, 3.0)
PAYMENTS, MINUTES_APART, SPREADS_ABOVE, ABROAD = map(np.array, zip(*FRAUDS.values(), strict=True))


class Payments(NamedTuple):
    moment: Floats  # in intervals since the start, on a clock that runs fast in busy hours
    card: Integers
    amount: Floats
    merchant: Integers
    country: Integers


class Transactions(Scenario):
    key_prefix = "card-"
    max_fault_rate = 0.02

    def __init__(self, **common: Any) -> None:
        super().__init__(**common)
        # Long enough to hold any burst, so that none crosses into the next block.
        self.block_events = max(BLOCK_EVENTS, self.keys // 4)
        self.span = self.block_events / self.keys
        random = self.random()
        activity = np.cumsum(random.lognormal(0, 1, self.keys))
        self.activity = activity / activity[-1]
        self.usual_amount = random.lognormal(np.log(28), 0.6, self.keys)
        self.spread = random.uniform(0.4, 0.8, self.keys)
        self.home = _skewed(random.random(self.keys), HOME_COUNTRIES)
        self.second_country = self._abroad(self.home, random.random(self.keys))
        self.merchants = numbered("shop-", np.arange(MERCHANTS))

    def block(self, number: int) -> Chunk:
        random = self.random(number)
        fraud, kinds, counts = self._fraud(random, number)
        honest = self._honest(random, number, self.block_events - len(fraud.card))
        mixed = Payments._make(map(np.concatenate, zip(fraud, honest, strict=True)))
        times = self._times(mixed.moment)
        order = np.argsort(times, kind="stable")
        last = np.cumsum(counts) - 1
        serials = number * self.block_events + np.arange(self.block_events)
        return Chunk(
            times=times[order].view("datetime64[ms]"),
            key_field="card_id",
            keys=self.names.take(mixed.card[order]),
            features=("amount",),
            values=np.maximum(mixed.amount[order, None].round(2), 0.01),
            labels=order < len(fraud.card),
            faults=self.listed(fraud.card[last], kinds, times[last - counts + 1], times[last]),
            categories={
                "merchant": self.merchants.take(mixed.merchant[order]),
                "country": COUNTRIES.take(mixed.country[order]),
            },
            ids={"transaction_id": numbered("tx-", serials, digits=9)},
        )

    def _honest(self, random: np.random.Generator, number: int, count: int) -> Payments:
        card = np.searchsorted(self.activity, random.random(count))
        moment = random.random(count) * self.span
        again = int(count * FOLLOW_UPS)
        card[:again] = card[again : 2 * again]
        delay = MINUTE * log_between(2, 60, random.random(again))
        moment[:again] = (moment[again : 2 * again] + delay) % self.span
        moment += number * self.span

        # A card has its own list of merchants, and mostly goes to the first few.
        habit = self.draw("habit", card, random.geometric(0.25, count))
        shop = np.where(random.random(count) < NEW_SHOPS, random.random(count), habit)
        home = self.home[card]
        country = np.where(random.random(count) < ONLINE_ABROAD, self.second_country[card], home)
        trip = self.draw("trip", card, (moment + card) // 15) / TRAVEL
        away = trip < 1
        country[away] = self._abroad(home[away], trip[away])
        amount = self.usual_amount[card] * random.lognormal(0, self.spread[card])
        return Payments(moment, card, amount, _skewed(shop, MERCHANTS), country)

    def _fraud(
        self, random: np.random.Generator, number: int
    ) -> tuple[Payments, list[str], Integers]:
        """The fraudulent payments, burst after burst; each burst's kind and its payments."""
        bursts = random.binomial(self.block_events, self.fault_rate)
        kind = random.integers(len(FRAUDS), size=bursts)
        # Details are stolen where a card is used, but also from lists, whatever its use.
        in_use = np.searchsorted(self.activity, random.random(bursts))
        card = np.where(
            random.random(bursts) < 0.7, in_use, random.integers(self.keys, size=bursts)
        )
        counts = random.integers(PAYMENTS[kind, 0], PAYMENTS[kind, 1], endpoint=True)
        burst, place = expand(counts)
        sort, victim, count = kind[burst], card[burst], len(burst)

        shortest, longest = MINUTES_APART[sort].T
        elapsed = np.cumsum(MINUTE * log_between(shortest, longest, random.random(count)))
        elapsed -= elapsed[np.arange(count) - place]
        earliest = 0 if number else HONEST_START / self.keys
        onset = random.uniform(earliest, self.span - elapsed[np.cumsum(counts) - 1])

        testing = sort == CARD_TESTING
        excess = self.spread[victim] * random.uniform(*SPREADS_ABOVE[sort].T)
        amount = self.usual_amount[victim] * np.exp(excess)
        amount[testing] = log_between(*TESTING_AMOUNTS, random.random(testing.sum()))
        shop = np.where(testing, random.random(bursts)[burst], random.random(count))
        abroad = self._abroad(self.home[card], random.random(bursts) ** 0.5)
        country = np.where(random.random(bursts) < ABROAD[kind], abroad, self.home[card])
        moment = number * self.span + onset[burst] + elapsed
        payments = Payments(moment, victim, amount, _skewed(shop, MERCHANTS), country[burst])
        return payments, np.array(list(FRAUDS))[kind].tolist(), counts

    def _times(self, moment: Floats) -> Integers:
        hours = np.linspace(0, DAY, len(DAY_SHARE))
        first_day, into_day = divmod(self.start, DAY)
        days = np.interp(into_day, hours, DAY_SHARE) + moment * self.interval / DAY
        day, share = np.divmod(days, 1)
        return np.rint((first_day + day) * DAY + np.interp(share, DAY_SHARE, hours)).astype(
            np.int64
        )

    @staticmethod
    def _abroad(home: Integers, uniform: Floats) -> Integers:
        country = _skewed(uniform, len(COUNTRIES) - 1)
        return country + (country >= home)


def _skewed(uniform: Floats, count: int) -> Integers:
    """One of `count` things, by Zipf's law."""
    return log_between(1, count + 1, uniform).astype(np.int64) - 1
