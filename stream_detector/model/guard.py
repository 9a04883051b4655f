"""What a model may learn, so that a fault doesn't teach it that the fault is normal.

The guard goes by fixed scores, not by the user's thresholds, so these don't change what is learnt.
"""

from stream_detector.model.layout import STUCK, Array, Model, Record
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


@hot
def permission(model: Model) -> int:
    """How much of the event to learn. Accepts what has been withheld for long enough."""
    key, verdict = model.key, model.verdict
    if not verdict.may_learn or verdict.kind == STUCK:
        return NOTHING
    if not key.ready:
        return EVERYTHING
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


@kernel
def _suspect(
    key: Record, features: Records, centroids: Array, notes: Records, plan: Record, verdict: Record
) -> int:
    sustained = key.episode >= SUSTAINED and key.trusted < 2
    key.trusted = 0
    key.episode += key.episode < 2**31
    for j in range(len(features)):
        if notes[j].scale > 0:
            features[j].recent += (notes[j].deviation - features[j].recent) / key.episode
    if key.withheld < 0:
        key.withheld = min(key.withheld + 1, 0.0)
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
def accept(key: Record, features: Records, centroids: Array, k: int, instead: bool) -> None:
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
