import json

import pandas as pd
import pytest

from stream_detector.cli.main import execute
from tests.support.browser import browser, page  # noqa: F401


class Workbench:
    def __init__(self, capsys):
        self.capsys = capsys

    def text(self, *arguments):
        status = execute([str(argument) for argument in arguments])
        out, err = self.capsys.readouterr()
        assert status == 0, err
        return out

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def records(self, *arguments):
        return pd.DataFrame(map(json.loads, self.text("run", *arguments).splitlines()))

    def error(self, *arguments):
        assert execute([str(argument) for argument in arguments]) != 0
        last = self.capsys.readouterr().err.splitlines()[-1]
        assert last.startswith("error: ")
        return last


@pytest.fixture
def workbench(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Workbench(capsys)
