import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, page  # noqa: F401
from tests.support.live import live_run, noise

expect.set_options(timeout=60_000)
HOSTILE = "<img src=/struck onerror=\"document.title='struck'\"><b>&amp;%{x}</b>#?&key=\u202e"


@pytest.fixture
def tab(page):  # noqa: F811
    yield page
    origin = page.url.removesuffix("/")
    assert all(url.startswith(f"{origin}/") for url in page.requests)
    # Expected are plotly's refused style sheet for maps, and polls of a busy or ended run.
    expected = ("Applying inline style", "Refused to apply inline style", "Failed to load resource")
    assert not [problem for problem in page.problems if not problem.startswith(expected)]


def traces(tab, selector):
    return tab.locator(selector).first.evaluate("chart => chart.data.map(trace => trace.y)")


def test_from_an_incident_to_its_values_band_and_clusters(tab):
    with live_run() as run:
        tab.goto(run.view.url)
        expect(tab.locator("#connection")).to_have_text("live")
        expect(tab.locator("#key-name")).to_have_text("Waiting for events")

        run.send(noise(1200), ["pump-1", "pump-2"] * 600)
        run.send(np.array([[50.0, 90.0]]), ["pump-2"])
        incident = tab.locator("#open .incident", has_text="pump-2")
        expect(incident).to_contain_text("rpm90normal 4")
        expect(tab.locator("#events")).to_have_text("1,201")
        expect(tab.locator("#fleet")).to_have_text("2 ready")
        expect(tab.locator("#rate")).not_to_have_text("\u2013")

        run.send(noise(2000, seed=1), ["pump-1", "pump-2"] * 1000)
        tab.locator("#closed .incident", has_text="rpm90").click()
        expect(tab.locator("#key-name")).to_have_text("pump-2")
        expect(tab.locator("#series .cause")).to_have_text("rpm")
        band, values, _, outside = traces(tab, ".cause + div")
        assert len(values) == 400 and 90 in outside
        assert 40 < np.median(band[:400]) < 70 and np.median(band[400:800]) < 50
        assert len(traces(tab, "#clusters")[2]) > 1
        expect(tab.locator("#clusters .point").first).to_be_visible()

        tab.get_by_text("Show latest").click()
        expect(tab.get_by_text("Show latest")).to_be_hidden()
        assert 90 not in traces(tab, ".cause + div")[1]

        tab.get_by_label("Go to key").fill("pump-9")
        tab.keyboard.press("Enter")
        expect(tab.locator("#key-problem")).to_have_text("No such key.")
    expect(tab.locator("#connection")).to_have_text("disconnected")


def test_hostile_names_show_as_text(tab):
    key, features = HOSTILE + "k" * 900, (HOSTILE, "</h4><script>document.title='struck'</script>")
    with live_run() as run:
        country = {HOSTILE + "c": pa.array(["DE"] * 600 + [HOSTILE])}
        values = np.vstack([noise(600), [90.0, 50.0]])
        run.send(values, [key] * 601, features, categories=country)
        tab.goto(run.view.url)
        tab.locator("#open .incident").click()
        expect(tab.locator("#series .cause")).to_have_count(1)
        assert tab.locator("#key-name").text_content() == key
        assert tab.locator("#series h4").all_text_contents() == list(features)
        assert tab.locator("#x option").all_text_contents() == list(features)
        assert HOSTILE in tab.locator("#open .why").first.text_content()
        assert tab.title() == "Stream Detector"
        assert tab.locator("main img, main script, main b b").count() == 0
        assert not [url for url in tab.requests if url.endswith("/struck")]
        assert tab.evaluate("document.documentElement.scrollWidth") == 1440


def test_many_features_with_no_keys_and_no_times(tab):
    features = [f"f{number}" for number in range(20)]
    with live_run() as run:
        run.send(noise(20, 20), features=features, timed=False)
        tab.goto(run.view.url)
        expect(tab.locator("#key-name")).to_have_text("(no key)")
        expect(tab.locator("#key-status")).to_have_text("warming")
        expect(tab.locator("#series h4")).to_have_text(features[:6])
        tab.get_by_label("Feature to show").select_option("f17")
        expect(tab.locator("#series h4").first).to_have_text("f17")
        assert traces(tab, "#series .js-plotly-plot")[1] == noise(20, 20)[:, 17].tolist()
