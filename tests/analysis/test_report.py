import json
import re
from pathlib import Path

import numpy as np
import pytest

from stream_detector.analysis.report import series
from tests.support.tables import HOSTILE, sensors


def opened(workbench, page, frame, *arguments):
    frame.to_parquet("feed.parquet")
    summary = workbench.json("report", "feed.parquet", "-o", "report.html", *arguments)
    page.context.new_cdp_session(page).send(
        "Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"}
    )
    page.goto(Path("report.html").resolve().as_uri())
    page.wait_for_selector("body.ready")
    assert page.problems == []
    assert [url for url in page.requests if not url.endswith("report.html")] == []
    return summary


def traces(page, chart, name):
    drawn = page.evaluate("id => document.getElementById(id).data", chart)
    return [trace for trace in drawn if trace.get("name") == name]


def test_every_part_is_drawn_and_an_incident_leads_to_its_close_up(workbench, page):
    frame = sensors(20_000).assign(flow=lambda f: f.load * 3 + f.heat / 9)
    frame.loc[9001, ["heat", "truth"]] = [500, 1]
    summary = opened(workbench, page, frame, "--label", "truth")
    for chart in ("timeline", "series", "precision-recall", "scatter", "elbow", "silhouette"):
        assert page.locator(f"#{chart} .trace").count()
    assert "principal component 1" in page.inner_text("#scatter")
    assert page.locator("#incidents li").count() == summary["incidents"]

    worst = page.locator("#incidents button").first
    assert re.search(r"pump-1.*heat 500, normal \d", worst.inner_text(), re.DOTALL)
    page.select_option("#key", index=1)
    worst.click()
    assert page.input_value("#key").startswith("pump-1")
    heat, band = traces(page, "series", "value")[1], traces(page, "series", "expected band")[1]
    assert max(heat["y"]) == 500
    assert len(heat["y"]) < 4000
    assert 47 < np.median(band["y"]) < 53
    start, stop = page.evaluate("byId('series').layout.xaxis.range.map(offAxis)")
    assert start < frame.time[9001].timestamp() * 1000 < stop < start + 86_400_000

    assert heat["x"][heat["y"].index(500)].startswith(frame.time[9001].isoformat())
    assert frame.time[9001].strftime("%F %T") in worst.inner_text()

    plot_area = page.locator("#series .nsewdrag").nth(1)
    plot_area.dblclick(force=True)
    page.wait_for_function(
        "() => byId('series').layout.xaxis.autorange && byId('series').layout.yaxis2.range[1] > 500"
    )
    assert "out of view" in page.inner_text("#clusters-note")

    page.fill("#filter", "pump-0")
    assert 0 < page.locator("#incidents li:visible").count() < summary["incidents"]
    assert page.problems == []


def test_a_stuck_feature_is_marked_though_it_stays_in_its_band(workbench, page):
    frame = sensors().query("sensor == 'pump-0'").reset_index(drop=True)
    frame.loc[len(frame) - 200 :, "heat"] = usual = frame.heat.median()
    opened(workbench, page, frame)
    marked = traces(page, "series", "anomaly")[1]["y"]
    assert np.isclose(marked, usual).sum() > 100


def test_hostile_names_are_shown_as_text(workbench, page):
    frame = sensors().replace("pump-0", HOSTILE).rename(columns={"heat": HOSTILE})
    frame["truth"] = frame.truth.map({0: "<b>calm", 1: HOSTILE})
    opened(workbench, page, frame, "--key", "sensor", "--label", "truth")
    for part in ("#incidents", "#key", "#series", "#scatter", "#clusters"):
        assert HOSTILE[:60] in page.text_content(part)
    assert page.locator("img, a").count() == 0


def test_one_feature_without_times_keys_labels_or_incidents(workbench, page):
    opened(workbench, page, sensors(300, spikes=0)[["heat"]] + 1e9)
    assert "No incident" in page.inner_text("#incidents-note")
    assert page.is_hidden("#evaluation")
    assert len(set(traces(page, "series", "value")[1]["y"])) == 300
    start, stop = page.evaluate("byId('series').layout.xaxis.range")
    assert start < -3 < 302 < stop


@pytest.mark.parametrize("events", [30_000, 120_000])
def test_the_size_is_bounded_and_the_worst_key_comes_first(workbench, monkeypatch, events):
    monkeypatch.setattr(series, "POINTS", 6000)
    monkeypatch.setattr(series, "KEYS", 40)
    frame = sensors(events, keys=100, spikes=0).drop(columns=["truth", "load"])
    frame.loc[25_077, "heat"] = -1e4
    frame.to_parquet("feed.parquet")
    workbench.text("report", "feed.parquet")
    text = re.search('type="application/json">(.*?)</script>', Path("report.html").read_text())[1]
    keys = json.loads(text)["keys"]
    assert (len(keys), keys[0]["name"]) == (40, "pump-77")
    assert len(text) < 300_000


def test_thinning_keeps_every_lone_extreme():
    values = np.random.default_rng(0).normal(size=100_003)
    spikes = np.arange(5, len(values), 4999)
    values[spikes] = np.resize([50, -50], len(spikes))
    values[20_000:24_000] = np.nan
    kept = series.extremes(values, 200)
    assert len(kept) <= 202
    assert set(spikes[~np.isnan(values[spikes])]) <= set(kept)
