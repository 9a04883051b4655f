import functools

import pytest

from tests.support import command


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfd):
    return functools.partial(command.call, capfd)


@pytest.fixture
def run(cli):
    return functools.partial(cli, "run")


@pytest.fixture
def feed(tmp_path):
    return command.save(tmp_path / "feed.csv", command.readings())
