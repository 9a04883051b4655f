"""Which events a label column calls anomalous, however it is spelt."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_detector.analysis.history import History
from stream_detector.errors import InputError

log = logging.getLogger("stream_detector")

BLANK = ""
BLANK_WORDS = {"na", "n/a", "nan", "null", "?", "unknown", "unlabelled", "unlabeled"}
NORMAL_WORDS = {"0", "false", "f", "no", "n", "none", "negative", "normal", "nominal", "inlier"}
NORMAL_WORDS |= {"ok", "good", "healthy", "benign", "clean", "legit", "legitimate", "genuine"}
ANOMALY_WORDS = {"1", "true", "t", "yes", "y", "positive", "anomaly", "anomalous", "abnormal"}
ANOMALY_WORDS |= {"outlier", "fault", "faulty", "failure", "fraud", "attack", "bad"}


@dataclass(frozen=True, slots=True)
class Truth:
    anomalous: NDArray[np.bool_]
    known: NDArray[np.bool_]  # false where the event has no label


def spelling(label: str | None) -> str:
    """
    >>> [spelling(label) for label in ["1.0", " Normal.", "NaN", None]]
    ['1', 'normal', '', '']
    """
    word = (label or BLANK).strip().rstrip(".").casefold()
    if word in BLANK_WORDS:
        return BLANK
    try:
        return f"{float(word.replace(',', '.')) + 0.0:.15g}"
    except ValueError:
        return word


def read_truth(history: History, positive: Sequence[str] = ()) -> Truth:
    """`positive` names the anomalous labels; without it they are told from their spelling."""
    codes, labels = history.labels
    words = [spelling(label) for label in labels]
    counts: Counter[str] = Counter()
    for word, count in zip(words, np.bincount(codes).tolist(), strict=True):
        counts[word] += count
    found = f"{history.label!r} holds {_listed([word for word, _ in counts.most_common()])}"
    anomalous = {spelling(word) for word in positive} or _anomalous_words(counts)
    if anomalous is None:
        raise InputError(f"{found}; say which mark an anomaly with --positive")
    if positive and not anomalous & counts.keys():
        raise InputError(f"{found}, but not {_listed(list(positive))}")
    log.info("anomalous where %r is %s", history.label, _listed(sorted(anomalous)) or "not normal")
    # A column may mark only the anomalies. Where it marks normal events too, a blank is no label.
    unlabelled = {BLANK} - anomalous if counts.keys() - anomalous - {BLANK} else set()
    return Truth(
        anomalous=np.array([word in anomalous for word in words])[codes],
        known=np.array([word not in unlabelled for word in words])[codes],
    )


def _anomalous_words(counts: Counter[str]) -> set[str] | None:
    words = counts.keys() - {BLANK}
    if len(words) > 100:
        return None
    if words & NORMAL_WORDS:
        return words - NORMAL_WORDS
    # Either of -1 and 1 marks the anomalies, depending on who wrote the file.
    named = set() if "-1" in words else words & ANOMALY_WORDS
    if named and (words == named or (len(words) == 2 and not "".join(words).isdigit())):
        return named
    commonest, count = counts.most_common(1)[0]
    return words - {commonest} if words and count >= 0.6 * counts.total() else None


def _listed(words: list[str]) -> str:
    shown = ", ".join(repr(word[:40]) if word else "blanks" for word in words[:8])
    return shown + (f" and {len(words) - 8:,} more" if len(words) > 8 else "")
