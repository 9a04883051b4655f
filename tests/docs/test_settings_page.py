from pathlib import Path

from tests.docs.settings_page import render


def test_the_settings_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "settings.md"
    assert page.read_text() == render(), "run `make settings`"
