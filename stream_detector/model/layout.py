"""The records that make up a detector's state, and the codes stored in them.

These are the state format: a change to a stored record needs a new format and a migration.
"""

import struct
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray
# numba compiles a kernel again for each constant argument, unless it is a numpy scalar.
Switch = bool | np.bool_
Index = Any
Record = Any  # one element of a structured array; writing to its fields changes the array

AUTO, KMEANS, MINIBATCH, GAUSSIAN, MULTIVARIATE, MIXTURE, PCA, FOREIGN = range(8)
TAIL_RULE, SIGMA_RULE, CLUSTER_SIGMA_RULE, PERCENTILE_RULE, EPSILON_RULE = range(5)
STANDARD, MINMAX, UNSCALED = range(3)

# In the order of result.KINDS. The views up to LEVEL have a size, and those before it a tail.
CLUSTER, COVARIANCE, RELATION, TIME_OF_DAY, CHANGE, RATIO, BURST, LEVEL = range(8)
CATEGORY, MODEL, STUCK, SILENT = range(8, 12)
TAILS, SIZES = LEVEL, LEVEL + 1
NO_KIND = -1
FLOOR = 1.0  # added to a squared distance, whose log would otherwise have no lower end
RECOVERED, ACCEPTED, RESET, EVICTED, EXPIRED, SUPERSEDED = range(6)
OPENED = -1
WARMING, READY, IS_STUCK, IS_SILENT, DORMANT = range(5)

FLEET = 20  # keys, above which they learn from each other
POPULATION = 0  # the slot of the model that judges new keys; keys have the slots after it
NO_TIME = np.iinfo(np.int64).min
LARGEST_VALUE = 1e30  # beyond it single precision could overflow, so a value counts as missing
TOP_FEATURES = 3
GAP_FEATURE = -2  # stands for the time since the key's last event
BIN_SECONDS = 1800
BINS_PER_DAY = 86_400 // BIN_SECONDS


def record(**fields: Any) -> np.dtype:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def grouped(kind: np.dtype, width: int) -> np.dtype:
    """`width` records of this kind, stored field by field. numba has no nested flags: u1 is one."""
    stored = {name: "u1" if kind[name] == "?" else kind[name] for name in kind.names or ()}
    return record(**{name: (of, (width,)) for name, of in stored.items()})


def packing(kind: np.dtype, first: str, last: str) -> struct.Struct:
    """Reads and writes a run of a record's fields ten times as fast as numpy does."""
    names = kind.names or ()
    return struct.Struct(
        "".join(kind[n].char for n in names[names.index(first) : names.index(last) + 1])
    )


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
    learnt="i8",
    rules="i8",  # one bit for each override and window whose pattern matches
    clock="f8",
    weight="f8",  # how many events the model holds, once forgetting is allowed for
    radius="f8",  # the usual squared distance to the nearest centroid
    incident="u8",
    opened="i8",
    log_volume="f4",  # of the Gaussian: half the log determinant
    unfaded="f4",  # forgetting that the centroids' weights have yet to undergo
    gap="f4",
    gap_spread="f4",
    longest_gap="f4",
    haste="f4",
    carried="f4",  # the surprises of the earlier events of a burst
    evidence="f4",
    usual_evidence="f4",
    strength="f4",  # the highest in the current episode
    highest="f4",  # strength of recent episodes, fading
    runner_up="f4",
    withheld="f4",  # events kept from the model; negative while it is accepting a change
    peak="f4",
    anomalies="u4",
    longest_run="u4",  # of one value, among the features right now
    profiled="u4",  # events judged against the daily profile
    calm="u4",  # events since the last anomaly
    episode="u4",  # suspect events since the last trusted spell
    feature="i2",
    judged="i2",  # features
    gaps="u1",
    trusted="u1",  # events since the last suspect one
    kind="i1",
    status="i1",
    seeded="?",
    ready="?",  # warmed up
    accepting="?",  # the open incident is being learnt as the new normal
    discrete="?",  # these three say what some feature is like, as of the last refresh
    related="?",
    smooth="?",
    outage_hour="u1",  # of the day, at which the last long outage began
    outage_length="u1",  # in quarters of a doubling
    departures="f4",  # of features from their resting values, lately
)

FEATURE = record(
    average="f8",
    variance="f8",
    origin="f8",  # `low`, `high`, `usual` and the profile are small numbers relative to this
    last="f8",
    before_last="f8",
    spread="f4",  # as of the last refresh, like the next three
    scale="f4",  # 1 / spread
    metric="f4",  # what the distance to a centroid multiplies this feature by
    level_scale="f4",
    within="f4",  # mean absolute distance from the nearest centroid
    low="f4",
    high="f4",
    recent="f4",  # mean deviation over the current episode
    usual="f4",  # the recent baseline
    level="f4",  # moving average of the deviation from it
    level_spread="f4",
    strain="f4",  # moving average of what the other features don't explain
    step="f4",
    step_spread="f4",
    leap="f4",  # the largest recent step that lasted
    grain="f4",  # the smallest step
    repeats="f4",
    residual="f4",  # moving average of the deviation from the daily profile
    residual_spread="f4",
    raw_spread="f4",  # of that deviation itself
    raw_up="f4",  # records: the farthest that it and its average have been, each way
    raw_down="f4",
    residual_up="f4",
    residual_down="f4",
    run="i4",
    longest_run="i4",
    count="i4",
    judged="?",
    shifted="?",
    jumped="?",
)

TAIL = record(
    knee="f4",
    first="f4",
    second="f4",
    prior="f4",
    count="f4",
    borrowed="f4",
    exposure=("f4", 2),
    endings=("f4", 2),
)

BIN = record(count="u2", first_day="u1", habit="u1", habit_day="u1", habit_strength="u1")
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
    low=("f8", TOP_FEATURES),
    high=("f8", TOP_FEATURES),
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
    **dict.fromkeys(LIMITS.names or (), "f8"),  # an override's; unused in a window
    start="i8",  # a window's, in local time
    length="i8",
    every="i8",
    alert="?",
    learn="?",
)
FILTER = record(direction="f8", min_deviation="f8")

PLAN = record(
    **dict.fromkeys(LIMITS.names or (), "f8"),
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
    fade="f8",
    memory_seconds="f8",
    p="f8",
    variance_kept="f8",
    frozen="?",
    stuck="?",
    silent="?",
    filtered="?",
    band_spreads="f8",
)

# The current call. The loop stops early, at `row`, when it needs more room.
CALL = record(
    row="i8",
    reasons="i8",
    incidents="i8",
    time="i8",
    learn="?",
)

# What is known of one feature of the current event.
NOTE = record(
    value="f8",
    scale="f8",  # 0 if the feature can't be judged
    deviation="f8",
    whitened="f8",
    off_centre="f8",  # from the centroid that has learnt the event
    rate="f8",  # at which its moments have learnt the event
    guess="f8",  # these four are for a covariance whose features learn at different rates
    explained="f8",
    kept="f8",
    step="f8",
    strain="f8",
    level="f8",
    offset="f8",
    raw="f8",  # the clipped deviation from the recent baseline
    unusual="f8",  # the deviation from the daily profile
    residual="f8",
    record="f8",
    usual="f8",  # the key's mean of an amount, or NaN
    expected="f8",  # these three explain a view
    width="f8",
    share="f8",
    drifted="?",
    related="?",
)

# What the views made of the current event, and the limits that apply to it.
VERDICT = record(
    **dict.fromkeys(LIMITS.names or (), "f8"),
    sizes=("f8", SIZES),  # what each view measures, mostly a log squared distance; or NaN
    scores=("f8", SIZES),
    score="f8",
    suspicion="f8",  # the highest score of a view of the values, undiscounted
    persistence="f8",  # the key's evidence, in units of what is usual for it
    record="f8",  # how many times the farthest residual so far this one is, or 0
    distance="f8",
    log_density="f8",
    nearest_squared="f8",
    farthest="f8",  # spreads that the event lies outside the known range
    overshoot="f8",  # how many times as far from the mean as the known range reaches, or 0
    gap="f8",
    usual_gap="f8",
    haste="f8",
    carried="f8",
    nearest="i8",
    nearest_any="i8",  # light centroids included
    present="i8",
    bin="i8",
    day="i8",
    kind="i8",  # the strongest view, or STUCK
    feature="i8",
    allowed="i8",  # how much of the event the guard let through
    anomaly="?",
    own="?",  # judged by the key's own model, not the population's
    series="?",  # the key reports often or regularly enough to have a course
    has_profile="?",
    beyond_record="?",
    muted="?",
    onset="?",  # this event makes the key's evidence more than chance
    customary="?",  # however far out it lies, the tails learn it
    may_alert="?",
    may_learn="?",
)


class Tables(NamedTuple):
    """The state of all keys: each array has one entry per slot."""

    keys: Array  # KEY
    due: Array  # the clock time at which to look at a key that has not reported
    features: Array  # (slots, groups) FEATURE
    tails: Array  # (slots, views) TAIL
    centroids: Array  # (slots, d + extra rows, lanes); until seeding, the first events
    covariance: Array  # (slots, layers, d, block width)
    profile: Array  # (slots, bins, d)
    bins: Array  # (slots, bins) BIN
    seen: Array  # (slots, categorical fields, lanes) SEEN


class Model(NamedTuple):
    """One slot of the tables, and the scratch space in which it judges an event."""

    key: Record
    features: Any  # fields.Records, like the notes
    tails: Array
    centroids: Array
    covariance: Array
    profile: Array
    bins: Array
    plan: Record
    verdict: Record
    notes: Any
    near: Array
    factor: Array
    filters: Array


class Context(NamedTuple):
    """What belongs to no key. Only the first three are stored."""

    shared: Array
    popular: Array  # (categorical fields, buckets): how often the whole feed has each value
    fleet: Array  # (views,) TAIL, pooled over the young keys
    plan: Array
    rules: Array
    filters: Array
    starts: Array  # (clusters, d): centroids that the user gave
    places: Array  # the index from hash to slot
    call: Array
    verdict: Array
    notes: Array  # NOTE in groups: the features', then the categorical fields'
    near: Array  # (2, lanes): squared distances to the centroids, and a spare row
    factor: Array  # (d, block width): room to factor the covariance of an incomplete event
    reasons: Array
    incidents: Array
