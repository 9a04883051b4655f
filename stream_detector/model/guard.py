"""What a model may learn, so that a fault doesn't teach it that the fault is normal.

The guard goes by fixed scores, not by the user's thresholds, so these don't change what is learnt.
"""

from stream_detector.model import baseline
from stream_detector.model.compiling import hot, kernel
from stream_detector.model.kmeans import WEIGHT
from stream_detector.model.layout import DEVIATION, SCALE, Array, Model, Record

EVERYTHING, CLUSTERS_ONLY, NOTHING = range(3)
SUSPECT_SCORE = 3.0
FAR_SCORE = 4.5
TRUSTED_SPELL = 10  # events that end an episode
TOLERATED_SHARE = 0.04  # of outliers, which can go on for ever without being accepted
ACCEPTED_WEIGHT = 200.0


@hot
def permission(model: Model, plan: Record, verdict: Record, work: Array) -> int:
    """How much of the event to learn. Accepts what has been withheld for long enough."""
    key = model.key
    if verdict.numeric_score <= plan.knob[22]:
        key.trusted += key.trusted < TRUSTED_SPELL
        if key.trusted == TRUSTED_SPELL:
            key.episode = 0
        if key.withheld < 0:
            key.withheld = min(key.withheld + 1, 0.0)
        else:
            key.withheld = max(key.withheld * (1 - plan.knob[23]) - TOLERATED_SHARE, 0.0)
        return EVERYTHING
    return _suspect(key, model.features, model.centroids, plan, verdict.numeric_score, work)


@kernel
def _suspect(
    key: Record, features: Array, centroids: Array, plan: Record, score: float, work: Array
) -> int:
    sustained = key.episode >= plan.knob[24] and key.trusted < 2
    key.trusted = 0
    key.episode += key.episode < 2**31
    for j in range(len(features)):
        if work[SCALE, j] > 0:
            features[j].recent += (work[DEVIATION, j] - features[j].recent) / key.episode
    if key.withheld < 0:  # a negative count is the time left of an acceptance
        key.withheld = min(key.withheld + 1, 0.0)
        return EVERYTHING
    if score < plan.knob[25] and not sustained:
        return EVERYTHING
    key.withheld += 1
    # A young model has seen too little to hold out for long.
    if key.episode >= plan.accept_after:
        accept(key, features, centroids, plan.clusters, True)
        return NOTHING
    if key.withheld > min(1.5 * plan.accept_after, plan.knob[26] * key.events):
        accept(key, features, centroids, plan.clusters, False)
    return NOTHING if sustained else CLUSTERS_ONLY


@kernel
def accept(key: Record, features: Array, centroids: Array, k: int, instead: bool) -> None:
    """Learn what is going on as normal: `instead` of the old level, or beside it."""
    if instead and key.episode:
        baseline.move(features, centroids, k)
    weight = min(key.weight, ACCEPTED_WEIGHT)
    for c in range(k):
        centroids[WEIGHT, c] *= weight / key.weight
    key.weight, key.withheld, key.episode, key.accepting = weight, -weight, 0, True
