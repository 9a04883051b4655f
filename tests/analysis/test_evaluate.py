import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from stream_detector.analysis.evaluation import evaluate, precision_recall
from stream_detector.analysis.history import History
from stream_detector.analysis.labels import Truth, read_truth
from stream_detector.analysis.replay import Replay, Span
from stream_detector.errors import InputError
from stream_detector.events.batch import Batch
from stream_detector.events.roles import Roles
from stream_detector.result import Incident
from stream_detector.settings import Settings
from tests.support.tables import sensors


def history_of(labels, keys=None, seconds=None):
    count, roles = len(labels), Roles(features=("x",), keep=("truth",))
    times = None if seconds is None else (np.array(seconds) * 10**9).astype("datetime64[ns]")
    batch = Batch(
        roles, np.zeros((count, 1)), np.arange(count), count, keys and pa.array(keys), times
    )
    batch.kept = {"truth": pa.array(labels)}
    return History("made up", [batch], roles, "truth")


def test_figures_are_scikit_learns_on_what_run_emits_at_1000_to_1(workbench):
    frame = sensors(20_000, spikes=20, size=4)
    frame.to_csv("feed.csv", index=False)
    found = workbench.json("evaluate", "feed.csv", "--label", "truth")
    records = workbench.records("feed.csv", "--ignore", "truth", "--emit", "all")
    judged = records[~records.warming]
    actual = frame.truth[judged.index]
    assert 0 < found["f1"] < 1
    assert (found["events"], found["anomalies"], found["episodes"]) == (len(judged), 20, 20)
    for name in ("precision", "recall", "f1"):
        assert found[name] == pytest.approx(
            getattr(metrics, f"{name}_score")(actual, judged.anomaly)
        )
    for name in ("average_precision", "roc_auc"):
        expected = getattr(metrics, f"{name}_score")(actual, judged.score)
        assert found[name] == pytest.approx(expected, abs=1e-4)


def test_the_condensed_curve_is_scikit_learns_even_with_ties():
    random = np.random.default_rng(0)
    actual = random.random(3000) < 0.05
    scores = random.normal(actual * 1.0).round(1)
    precision, recall, cuts = metrics.precision_recall_curve(actual, scores)
    expected = np.column_stack([precision[:-1], recall[:-1], cuts])[np.isin(cuts, scores[actual])]
    np.testing.assert_allclose(precision_recall(actual, scores), expected)


def test_incidents_are_matched_to_episodes_of_their_own_key():
    # Two keys read in turn, hourly, for two days. a has two episodes and b has one.
    labels = np.isin(np.arange(49), [10, 12, 14, 40, 21, 23])
    history = history_of(labels, list("ab" * 25)[:49], np.arange(49) * 3600)
    unused = dict.fromkeys(
        ["id", "status", "severity", "time", "opened", "peak", "anomalies", "feature"]
    )
    spans = []
    for key, kind, start, stop in [
        ("b", "level", 11, 15),  # during an episode of the other key
        ("a", "level", 14, 20),
        ("b", "silent", 22, 30),
        ("a", "range", 36, 40),  # closed just as the episode begins
    ]:
        incident = Incident(key=key, kind=kind, **unused)
        spans.append(Span(incident, start, stop, incident))
    run = Replay(Settings(), np.zeros(49), labels, np.zeros(49, bool), np.zeros(49), spans)
    found = evaluate(history, Truth(labels, np.ones(49, bool)), run)
    assert (found.episodes, found.incidents_caught) == (3, 1)
    assert (found.delay_events, found.delay_seconds) == (2, 4 * 3600)
    assert (found.false_incidents, found.silent_incidents, found.false_incidents_per_day) == (
        2,
        1,
        1,
    )


def test_a_stray_time_does_not_stretch_the_days():
    seconds = 1_700_000_000 + np.arange(1441) * 60
    seconds[700] = 0
    assert history_of([0] * 1441, seconds=seconds).days() == 1


@pytest.mark.parametrize(
    ("normal", "anomalous"),
    [
        (0, 1), (0.0, 1.0), (False, True), ("0,0", "1,0"), ("FALSE", " True"), ("no", "yes"),
        ("normal.", "smurf."), ("OK", "Overheat"), (None, "x"), ("", "1"), (1, -1), (-1, 1),
        ("gut", "defekt"), ("other", "fraud"),
    ],
)  # fmt: skip
def test_label_spellings(normal, anomalous):
    truth = read_truth(history_of([normal] * 8 + [anomalous] * 2))
    assert truth.anomalous.tolist() == [False] * 8 + [True] * 2
    assert truth.known.all()


def test_blanks_beside_explicit_normals_are_unlabelled():
    truth = read_truth(history_of(["0", "", "1", None, "NaN", "2"]))
    assert truth.known.tolist() == [True, False, True, False, False, True]
    assert truth.anomalous.tolist() == [False, False, True, False, False, True]


def test_ambiguous_labels_need_positive():
    history = history_of(["left", "right"] * 5)
    with pytest.raises(InputError, match="--positive"):
        read_truth(history)
    with pytest.raises(InputError, match="but not 'up'"):
        read_truth(history, ["up"])
    assert read_truth(history, ["Right"]).anomalous.tolist() == [False, True] * 5


def test_methods_side_by_side(workbench):
    sensors().to_parquet("feed.parquet")
    arguments = "evaluate", "feed.parquet", "--label", "truth", "--method", "auto,gaussian"
    found = workbench.json(*arguments, "--method", "kmeans")
    assert [each["method"] for each in found["methods"]] == ["auto", "gaussian", "kmeans"]
    assert all(each["roc_auc"] > 0.99 for each in found["methods"])
    assert found["incidents_caught"] >= 10
    assert workbench.text(*arguments).split()[:3] == ["auto", "gaussian", "events"]


def test_a_rule_is_checked_against_the_method_given_beside_it(workbench):
    sensors().to_parquet("feed.parquet")
    arguments = "evaluate", "feed.parquet", "--label", "truth", "--threshold", "epsilon"
    assert workbench.json(*arguments, "--method", "gaussian")["recall"] == 1
    assert "epsilon" in workbench.error(*arguments)


def test_a_file_without_anomalies_has_no_recall_but_a_false_alarm_rate(workbench):
    sensors(spikes=0).to_csv("clean.csv", index=False)
    found = workbench.json("evaluate", "clean.csv", "--label", "truth")
    assert found["recall"] is found["roc_auc"] is None
    assert found["false_alarm_rate"] == found["flagged"] / found["events"]


def test_mistakes(workbench):
    sensors()[:20].to_csv("short.csv", index=False)
    arguments = "evaluate", "short.csv", "--label", "truth"
    assert "--warmup" in workbench.error(*arguments)
    assert "is the label" in workbench.error(*arguments, "--features", "heat,truth")
    assert "'kmeans'" in workbench.error(*arguments, "--method", "auto,kmaens")
    assert "--label: unknown field 'turth'" in workbench.error(*arguments[:-1], "turth")


@pytest.mark.parametrize(("library", "command"), [("sklearn", "cluster"), ("plotly", "report")])
def test_a_missing_library_is_one_line_that_names_the_extra(library, command, tmp_path):
    script = f"""
import sys
from stream_detector.cli.main import main
class Absent:
    def find_spec(self, name, *_):
        if name == {library!r}:
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
main()
"""
    arguments = [sys.executable, "-c", script, command, "any.csv", "-o", tmp_path / "out"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    assert library in done.stderr
    assert "pip install" in done.stderr
