"""When anomalies are worth a page, and when their episode is over.

An episode's strength is its highest score, or the evidence that has added up. It opens an incident
if that passes the incident score, unless the key has lately done the same twice, or does so every
day at this hour.
"""

import math

from stream_detector.model.guard import PERSISTENT
from stream_detector.model.keys import pace
from stream_detector.model.layout import (
    BINS_PER_DAY,
    BURST,
    CHANGE,
    CLUSTER,
    COVARIANCE,
    LEVEL,
    NO_KIND,
    RATIO,
    RECOVERED,
    RELATION,
    STUCK,
    Array,
    Model,
    Record,
)
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.verdicts.incidents import close_incident, open_incident
from stream_detector.model.views import daily, steps

CALM_SPELL = 10  # events without an anomaly, which end an episode
EVIDENCE_FROM, EVIDENCE_UP_TO = 2.0, 5.0  # the part of a score that counts
ONSET, LEAST_USUAL_EVIDENCE = 2.0, 3.0
BROKEN_SCORE = 3.0
PERSISTENCE_PER_SCORE = 3.0
MOST_ADDED = 1.75  # to a score by evidence, as a slow drift gathers any amount of it
# Events until a key has shown all that is normal: a series has more to show, and relations learnt
# in one operating mode don't carry far.
GROWN, GROWN_SERIES, GROWN_RELATIONS = 150, 500, 1500
DOUBT_PER_DECADE_OF_FEATURES = 0.3  # with many features a tail has no margin of its own
OVERSHOOT_EVENTS = 1000
POWER, POWER_SERIES = 4.0, 6.0  # with which an overshoot's chance falls; amounts are more skewed
SAME_AGAIN = 1.1  # an episode up to so many times the strongest is a repeat of it
REPEAT_MARGIN = 1.15
REPEAT_MEMORY, REPEAT_MEMORY_SERIES = 300.0, 2000.0  # events; a card takes months over 300
OTHER_FEATURE_MARGIN = 0.8  # a fault in another feature is more likely news
RECORD_OVER_HABIT = 1.5
LONGEST_HABIT = 86_400.0  # seconds; a fault that lasts for days would make one of every hour


@hot
def follow(key: Record, slot: int, model: Model, shared: Record, call: Record, log: Array) -> bool:
    """Add a judged event to its key's episode; return whether it opens an incident."""
    _weigh(key, model.verdict)
    if model.verdict.anomaly:
        return _follow_anomaly(key, slot, model, shared, call, log)
    key.calm += key.calm < 2**31
    if key.calm == CALM_SPELL or key.kind == STUCK:
        key.runner_up = max(key.runner_up, min(SAME_AGAIN * key.highest, key.strength))
        key.highest, key.strength = max(key.highest, key.strength), 0.0
        close_incident(key, slot, RECOVERED, shared, call, log)
    return False


@hot
def _weigh(key: Record, verdict: Record) -> None:
    """Add the event to the key's evidence, and set the verdict's persistence."""
    added = min(max(verdict.score, verdict.suspicion), EVIDENCE_UP_TO) - EVIDENCE_FROM
    before = key.evidence
    key.evidence = max((before if added > 0 else 0.5 * before) + added, 0.0)
    verdict.onset = before < ONSET <= key.evidence
    if key.evidence > 0 and verdict.own:
        # Against the key's own habit, as slow processes have long excursions by nature.
        verdict.persistence = key.evidence / max(key.usual_evidence, LEAST_USUAL_EVIDENCE)
        if verdict.persistence < PERSISTENT or key.withheld < 0:
            rate = max(10 / (key.events + 100), 0.002)
            key.usual_evidence += rate * (key.evidence - key.usual_evidence)


@kernel
def _strength(key: Record, model: Model, has_views: bool) -> float:
    verdict = model.verdict
    grown = GROWN_SERIES if verdict.series else GROWN
    youth = max(1.0, grown / (key.events + 1)) if verdict.own else 1.0
    score, doubt = verdict.score, DOUBT_PER_DECADE_OF_FEATURES * math.log10(verdict.present)
    of_values = has_views and verdict.kind <= LEVEL and verdict.kind != BURST
    if of_values and verdict.overshoot > 1 and math.isnan(verdict.sizes[RATIO]):
        # A tail learnt from few events is cautious, but no key at all often doubles its extreme.
        trials, power = min(key.learnt, OVERSHOOT_EVENTS), POWER_SERIES if verdict.series else POWER
        score = max(score, math.log10(trials) + power * math.log10(verdict.overshoot))
    added_up = verdict.persistence / (PERSISTENCE_PER_SCORE * youth * math.sqrt(youth))
    alone = verdict.kind == CHANGE and steps.moved_alone(model.features, model.notes)
    if of_values and not math.isnan(verdict.sizes[RELATION]) and not alone:
        # Features that move together, keeping their relations, are more likely a new mode.
        broken = max(verdict.scores[COVARIANCE], verdict.scores[RELATION])
        score = min(score, broken + 1 / youth)
        added_up *= verdict.kind != CLUSTER or broken > BROKEN_SCORE
        doubt = 2 * math.log10(max(GROWN_RELATIONS / key.events, 1.0)) * (verdict.kind <= RELATION)
    if verdict.kind == LEVEL:  # a young key's first change of mode
        doubt += math.log10(youth)
    return max(score - math.log10(youth), min(added_up, score + MOST_ADDED)) - doubt


@kernel
def _follow_anomaly(
    key: Record, slot: int, model: Model, shared: Record, call: Record, log: Array
) -> bool:
    bins, verdict = model.bins, model.verdict
    memory = REPEAT_MEMORY_SERIES if pace.is_series(key) else REPEAT_MEMORY
    fade = math.exp((key.calm + 1) / -memory)
    key.highest, key.runner_up, key.calm = fade * key.highest, fade * key.runner_up, 0
    has_views = verdict.own and len(bins) > 0
    strength = _strength(key, model, has_views)
    # Records come at a rate of their own, so a stricter setting asks for a wider margin.
    record = verdict.record - 0.5 * max(verdict.incident_score - 5, 0.0) if has_views else 0.0
    if (
        has_views
        and verdict.bin >= 0
        and key.episode * key.gap < LONGEST_HABIT
        and daily.habitual(bins[verdict.bin % BINS_PER_DAY], verdict.day, strength)
    ):
        worth = record > RECORD_OVER_HABIT and verdict.kind != STUCK
    elif verdict.kind == STUCK:
        worth = verdict.score > verdict.incident_score
    else:
        margin = REPEAT_MARGIN if verdict.feature == key.feature else OTHER_FEATURE_MARGIN
        worth = strength > max(verdict.incident_score, margin * key.runner_up) or record > 1
        key.strength = max(key.strength, strength)

    if key.kind == STUCK and verdict.kind != STUCK:
        close_incident(key, slot, RECOVERED, shared, call, log)
    free = key.kind == NO_KIND or (verdict.kind == STUCK and key.kind != STUCK)
    if worth and free and verdict.may_alert:
        open_incident(key, slot, verdict.kind, verdict.feature, verdict.score, shared, call, log)
        return True
    if key.kind != NO_KIND:
        key.peak, key.anomalies = max(key.peak, verdict.score), key.anomalies + 1
    return False
