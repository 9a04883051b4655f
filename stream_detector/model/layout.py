"""The records that make up a detector's state, and the codes stored in them.

These are the state format: a change to a stored record needs a new format and a migration.
"""

from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray
Record = Any  # one element of a structured array; writing to its fields changes the array

AUTO, KMEANS, MINIBATCH, GAUSSIAN, MULTIVARIATE, MIXTURE, PCA, FOREIGN = range(8)
TAIL_RULE, SIGMA_RULE, CLUSTER_SIGMA_RULE, PERCENTILE_RULE, EPSILON_RULE = range(5)
STANDARD, MINMAX, UNSCALED = range(3)

# In the order of result.KINDS. The views up to BURST each have a tail of their own.
CLUSTER, COVARIANCE, LEVEL, TIME_OF_DAY, CHANGE, BURST, CATEGORY, MODEL, STUCK, SILENT = range(10)
TAILS = BURST + 1
NO_KIND = -1
RECOVERED, ACCEPTED, RESET, EVICTED, EXPIRED, SUPERSEDED = range(6)
OPENED = -1
WARMING, READY, IS_STUCK, IS_SILENT, DORMANT = range(5)

POPULATION = 0  # the slot of the model that judges new keys; keys have the slots after it
NO_TIME = np.iinfo(np.int64).min
LARGEST_VALUE = 1e30  # beyond it single precision could overflow, so a value counts as missing
TOP_FEATURES = 3
GAP_FEATURE = -2  # stands for the time since the key's last event
BIN_SECONDS = 1800
BINS_PER_DAY = 86_400 // BIN_SECONDS

# Rows of the scratch array, which holds what is known of the current event, by feature.
# SCALE is 0 for a feature that can't be judged.
SCALE, DEVIATION, WHITENED, SLOW, FAST, RESIDUAL, EXPECTED, WIDTH, SHARE = range(9)
WORK_ROWS = SHARE + 1


def record(**fields: Any) -> np.dtype:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


SHARED = record(
    events="i8",
    slots="i8",  # in use, the population's included
    evictions="i8",
    missing_values="i8",
    open_incidents="i8",
    by_status=("i8", DORMANT + 1),
    clock="f8",  # seconds of feed time, which gaps in the whole feed don't advance
    latest="i8",  # event time, in nanoseconds
    usual_step="f8",
    late_run="i8",
    next_sweep="f8",
    last_sweep="i8",
)

KEY = record(
    hash="u8",
    born="i8",  # SHARED.events when the key was admitted
    last_event="i8",
    last_time="i8",
    events="i8",  # since its model began
    rules="i8",  # one bit for each override and window whose pattern matches
    clock="f8",
    weight="f8",  # how many events the model holds, once forgetting is allowed for
    radius="f8",  # the usual squared distance to the nearest centroid
    log_volume="f8",  # of the Gaussian: half the log determinant
    incident="u8",
    opened="i8",
    unfaded="f4",  # forgetting that the centroids' weights have yet to undergo
    gap="f4",
    gap_spread="f4",
    longest_gap="f4",
    haste="f4",
    evidence="f4",
    evidence_bar="f4",
    evidence_peak="f4",
    withheld="f4",  # recent anomalies that were kept from the model
    peak="f4",
    anomalies="u4",
    longest_run="u4",  # of one value, among the features right now
    gaps="u4",
    learnt="u4",
    calm="u4",  # events since the last anomaly
    trusted="u4",  # events since the last suspect one
    episode="u4",  # suspect events since the last trusted spell
    feature="i2",
    kind="i1",
    status="i1",
    seeded="?",
    ready="?",  # warmed up
    accepting="?",  # the open incident is being learnt as the new normal
)

FEATURE = record(
    average="f8",
    variance="f8",
    origin="f8",  # what the single-precision positions below and the profile are relative to
    last="f8",
    before_last="f8",
    scale="f4",  # 1 / spread, as of the last refresh
    metric="f4",  # what the distance to a centroid multiplies this feature by
    within="f4",  # mean absolute distance from the nearest centroid
    low="f4",
    high="f4",
    recent="f4",  # mean deviation over the current episode
    step="f4",
    step_spread="f4",
    leap="f4",
    level="f4",
    fast_level="f4",
    level_spread="f4",
    residual="f4",
    residual_spread="f4",
    repeats="f4",
    run="u4",
    longest_run="u4",
    count="u4",
)

TAIL = record(
    knee="f4",
    exposure=("f4", 3),
    endings=("f4", 3),
    slope=("f4", 3),
    count="f4",
    bar="f4",
    peak="f4",
)

BIN = record(count="u2", day="u1", habit_day="u1", habit="u1", days="u1", habit_peak="i2")
SEEN = record(hash="u4", count="f4")

# One event, going in and coming out.
EVENT = record(
    hash="u8",
    time="i8",
    local_time="i8",
    rules="i8",
    score="f8",
    distance="f8",  # going in, a river model's own score
    log_density="f8",
    cluster="i8",
    slot="i4",
    anomaly="?",
    alert="?",
    warming="?",
    admitted="?",
)

REASON = record(
    row="i8",
    actual=("f8", TOP_FEATURES),
    expected=("f8", TOP_FEATURES),
    width=("f8", TOP_FEATURES),
    share=("f8", TOP_FEATURES),
    feature=("i2", TOP_FEATURES),  # categorical fields follow the features; -1 is none
    kind="i1",
    population="?",
)

INCIDENT = record(
    row="i8",
    slot="i8",
    born="i8",
    incident="u8",
    opened="i8",
    time="i8",
    peak="f4",
    anomalies="u4",
    feature="i2",
    kind="i1",
    outcome="i1",
)

LIMITS = record(anomaly_score="f8", incident_score="f8", sigmas="f8", log_epsilon="f8")
RULE = record(
    **{name: "f8" for name in LIMITS.names or ()},  # an override's; NaN in a window
    start="i8",  # a window's, in local time
    length="i8",
    every="i8",
    alert="?",
    learn="?",
)
FILTER = record(direction="f8", min_deviation="f8")

PLAN = record(
    **{name: "f8" for name in LIMITS.names or ()},
    method="i8",
    rule="i8",
    scaling="i8",
    clusters="i8",
    first_events="i8",  # buffered to seed a model
    warmup="i8",
    minibatch_size="i8",
    accept_after="i8",
    max_keys="i8",
    seed="u8",
    memory="f8",
    memory_seconds="f8",
    p="f8",
    variance_kept="f8",
    frozen="?",
    stuck="?",
    silent="?",
    filtered="?",
    knob=("f8", 64),
)

# The current call. The loop stops early, at `row`, when it needs more room.
CALL = record(
    row="i8",
    reasons="i8",
    incidents="i8",
    time="i8",
    learn="?",
)

# What each view made of the current event, and the limits that apply to it.
VERDICT = record(
    **{name: "f8" for name in LIMITS.names or ()},
    sizes=("f8", TAILS),  # the log of each view's squared distance, or NaN
    scores=("f8", MODEL + 1),
    score="f8",
    distance="f8",
    log_density="f8",
    nearest_squared="f8",
    numeric_score="f8",  # without the categories and the pace
    haste="f8",
    gap="f8",
    usual_gap="f8",
    nearest="i8",
    nearest_any="i8",  # light centroids included
    present="i8",
    bin="i8",
    day="i8",
    kind="i8",  # the strongest view, or STUCK
    allowed="i8",  # how much of the event was learnt
    anomaly="?",
    muted="?",
    has_profile="?",
    may_alert="?",
    may_learn="?",
)


class Tables(NamedTuple):
    """The state of all keys: each array has one entry per slot."""

    keys: Array  # KEY
    due: Array  # the clock time at which to look at a key that has not reported
    features: Array  # (slots, d) FEATURE
    tails: Array  # (slots, views) TAIL
    centroids: Array  # (slots, d + extra rows, lanes); until seeding, the first events
    covariance: Array  # (slots, layers, d, block width)
    profile: Array  # (slots, bins, d)
    bins: Array  # (slots, bins) BIN
    seen: Array  # (slots, categorical fields, lanes) SEEN


class Model(NamedTuple):
    """One slot of the tables."""

    key: Record
    features: Array
    tails: Array
    centroids: Array
    covariance: Array
    profile: Array
    bins: Array
    seen: Array


class Context(NamedTuple):
    """What belongs to no key. Only `shared` and `popular` are stored."""

    shared: Array
    popular: Array  # (categorical fields, buckets): how often the whole feed has each value
    plan: Array
    rules: Array
    filters: Array
    starts: Array  # (clusters, d): centroids that the user gave
    index: Array  # from hash to slot
    call: Array
    verdict: Array
    work: Array  # (WORK_ROWS, d + categorical fields)
    near: Array  # (2, lanes): squared distances to the centroids, and a spare row
    factor: Array  # (d, block width): room to factor the covariance of an incomplete event
    reasons: Array
    incidents: Array
