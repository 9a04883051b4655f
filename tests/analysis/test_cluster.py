import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import HOSTILE, blobs


@pytest.fixture
def frame(workbench):
    frame = pd.DataFrame(blobs() * [1, 1000], columns=["x", "y"])
    frame["kind"] = [*np.repeat(list("abcde"), 60), *[""] * 6]
    frame.to_csv("blobs.csv", index=False)
    return frame


def test_json(workbench, frame):
    found = workbench.json("cluster", "blobs.csv", "--label", "kind")
    assert (found["k"], found["outliers"], found["purity"]) == (5, list(range(300, 306)), 1)
    assert len(found["cluster"]) == len(found["distance"]) == 306
    assert sum(cluster["count"] for cluster in found["clusters"]) == 306
    assert max(found["candidates"][1:], key=lambda each: each["silhouette"])["k"] == 5
    first = found["clusters"][found["cluster"][0]]
    assert first["label"] == "a"
    assert first["centre"] == pytest.approx(frame[["x", "y"]][:60].mean().tolist())


def test_purity_counts_rows_outside_their_clusters_commonest_label(workbench, frame):
    frame.loc[:29, "kind"] = ["b"] * 15 + ["c"] * 15
    frame.to_csv("blobs.csv", index=False)
    assert workbench.json("cluster", "blobs.csv", "--label", "kind")["purity"] == 0.9


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_row_numbers_count_rejected_rows_but_not_blank_lines(workbench, frame, name):
    if name.endswith("csv"):
        head, bad, lines = ["x,y"], "1,2,3,4", [f"{x},{y}" for x, y, _ in frame.to_numpy()]
    else:
        head, bad, lines = [], "{oops", [f'{{"x":{x},"y":{y}}}' for x, y, _ in frame.to_numpy()]
    Path(name).write_text("\n".join([*head, *lines[:9], bad, "", *lines[9:303], bad, *lines[303:]]))
    found = workbench.json("cluster", name)
    assert found["outliers"] == [301, 302, 303, 305, 306, 307]
    assert [row for row, cluster in enumerate(found["cluster"]) if cluster is None] == [9, 304]


def test_the_config_starts_a_run_in_the_same_clusters(workbench, frame):
    frame[:300].sample(frac=1, random_state=0).to_csv("mixed.csv", index=False)
    found = workbench.json("cluster", "mixed.csv", "--label", "kind", "-o", "start.toml")
    assert len(tomllib.loads(Path("start.toml").read_text())["centroids"]) == 5
    records = workbench.records("mixed.csv", "--config", "start.toml", "--emit", "all")
    judged = records[~records.warming]
    assert len(judged) >= 250
    assert judged.cluster.tolist() == [found["cluster"][row] for row in judged.index]


def test_the_config_keeps_a_label_of_numbered_classes_from_becoming_the_key(workbench, frame):
    numbered = frame[:300].assign(kind=np.repeat([3, 1, 5, 2, 4], 60)).rename(columns={"kind": "g"})
    numbered.sample(frac=1, random_state=0).to_csv("mixed.csv", index=False)
    assert workbench.records("mixed.csv", "--emit", "all").key.nunique() == 5
    workbench.json("cluster", "mixed.csv", "--label", "g", "-o", "start.toml")
    assert (
        workbench.records("mixed.csv", "--config", "start.toml", "--emit", "all").key.isna().all()
    )


def test_the_table_shows_hostile_text_as_text(workbench, frame):
    frame.rename(columns={"x": HOSTILE}).to_parquet("hostile.parquet")
    table = workbench.text("cluster", "hostile.parquet")
    assert "k = 5; outliers: 6" in table
    assert "[red]\\x1b[2J" in table
    assert "\x1b" not in table


def test_mistakes(workbench, frame):
    before = Path("blobs.csv").read_bytes()
    assert "overwrite" in workbench.error("cluster", "blobs.csv", "-o", "./blobs.csv")
    assert Path("blobs.csv").read_bytes() == before
    assert "kind" in workbench.error("cluster", "blobs.csv", "--label", "knid", "-o", "new.toml")
    assert not Path("new.toml").exists()
    assert "`k`" in workbench.error("cluster", "blobs.csv", "--k", "0")
    Path("empty.csv").write_text("x,y\n")
    assert "empty.csv" in workbench.error("cluster", "empty.csv")
