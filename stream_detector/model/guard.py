"""What a model may learn, so that a fault doesn't teach it that the fault is normal.

The guard goes by fixed scores, not by the user's thresholds, so these don't change what is learnt.
"""

import numpy as np

from stream_detector.model.layout import LEVEL, STUCK, Array, Model, Record, Switch
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import Records
from stream_detector.model.views import level
from stream_detector.model.views.kmeans import WEIGHT

EVERYTHING, CLUSTERS_ONLY, NOTHING = range(3)
SUSPECT_SCORE, FAR_SCORE = 2.8, 4.0
PERSISTENT = 4.0  # times the key's usual evidence
SUSTAINED = 3  # suspect events
TRUSTED_SPELL = 10  # events that end an episode
TOLERATED_SHARE = 0.04  # of outliers, which can go on for ever without being accepted
ACCEPTED_WEIGHT = 200.0
WAVE = 20  # new keys
# A resting feature's departures are a custom once there are so many more than this rate gives.
DEPARTURES, DEPARTURE_RATE = 2.5, 0.001
LONGEST_DEPARTURE, KNOWS_ITS_SPELLS = 50, 2000  # events


@hot
def permission(model: Model) -> int:
    """How much of the event to learn. Accepts what has been withheld for long enough."""
    key, verdict = model.key, model.verdict
    verdict.customary = False
    if not verdict.may_learn or verdict.kind == STUCK:
        return NOTHING
    if not key.ready:
        return EVERYTHING
    key.departures = max(key.departures - DEPARTURE_RATE, 0.0)
    if not verdict.own:
        _watch_for_wave(model)
    if verdict.suspicion > SUSPECT_SCORE or verdict.persistence > PERSISTENT:
        return _suspect(key, model.features, model.centroids, model.notes, model.plan, verdict)
    key.trusted += key.trusted < TRUSTED_SPELL
    if key.trusted == TRUSTED_SPELL:
        key.episode = 0
    if key.withheld < 0:
        key.withheld = min(key.withheld + 1, 0.0)
    elif key.episode > TRUSTED_SPELL:  # a change that flickers lasts all the same
        key.withheld += 1
    else:
        key.withheld = max(key.withheld * (1 - 1 / 2000) - TOLERATED_SHARE, 0.0)
    return EVERYTHING


@hot
def _watch_for_wave(model: Model) -> None:
    """What many new keys do at once is the feed's new normal, or each of them would page."""
    population, news = model.key, model.verdict.onset
    population.evidence = max(population.evidence - TOLERATED_SHARE, 0.0) + news
    if population.evidence > WAVE and population.withheld >= 0:
        accept(population, model.features, model.centroids, model.plan.clusters, np.bool_(False))
        population.evidence = 0.0


@kernel
def _suspect(
    key: Record, features: Records, centroids: Array, notes: Records, plan: Record, verdict: Record
) -> int:
    sustained = key.episode >= SUSTAINED and key.trusted < 2
    shifted = verdict.scores[LEVEL] > FAR_SCORE and key.learnt > KNOWS_ITS_SPELLS
    verdict.customary = _is_custom(key, features, notes) and not shifted
    key.trusted = 0
    key.episode += key.episode < 2**31
    for j in range(len(features)):
        if notes[j].scale > 0:
            features[j].recent += (notes[j].deviation - features[j].recent) / key.episode
    if key.withheld < 0:
        key.withheld = min(key.withheld + 1, 0.0)
        return EVERYTHING
    if verdict.customary:
        return EVERYTHING
    # A lone event just past the threshold belongs to the tail, which must know of it.
    if verdict.suspicion < FAR_SCORE and verdict.persistence <= PERSISTENT and not sustained:
        return EVERYTHING
    key.withheld += 1
    # A young model may simply not have met all that is normal, so it holds out less long.
    patience = min(1.5 * plan.accept_after, max(50.0, 0.0015 * key.learnt * key.learnt))
    if key.episode >= plan.accept_after or key.withheld > patience:
        accept(key, features, centroids, plan.clusters, key.episode >= plan.accept_after)
        return NOTHING
    return NOTHING if sustained else CLUSTERS_ONLY


@kernel
def _is_custom(key: Record, features: Records, notes: Records) -> bool:
    """Whether a feature leaves its resting value as it often does, as an error count or rain do."""
    top = 0
    for j in range(len(features)):
        spreads = abs(notes[j].deviation) * notes[j].scale
        top = j if spreads > abs(notes[top].deviation) * notes[top].scale else top
    if features[top].variance > 0 and features[top].repeats < level.RESTING:
        return False
    if key.trusted > 1:
        key.departures = min(key.departures + 1, 2 * DEPARTURES)
    return key.departures > DEPARTURES and key.episode < LONGEST_DEPARTURE


@kernel
def accept(key: Record, features: Records, centroids: Array, k: int, instead: Switch) -> None:
    """Learn what is going on as normal: `instead` of the old level, or beside it."""
    for j in range(len(features) if instead and key.episode else 0):
        feature = features[j]
        level.carry(feature, centroids[j], feature.recent)
        feature.usual = feature.average - feature.origin
        feature.recent = feature.level = feature.residual = feature.strain = 0.0
        feature.shifted = feature.jumped = False
    weight = min(key.weight, ACCEPTED_WEIGHT)
    for c in range(k):
        centroids[WEIGHT, c] *= weight / key.weight
    key.weight, key.withheld, key.episode, key.accepting = weight, -weight, 0, True
