"""The commands and examples of the manual, run page by page in an empty folder.

A block fenced as `sh` runs in bash and one fenced as `python` runs here, as a doctest if it has
prompts. `title="NAME"` after the language writes the block to that file instead, and
`skip="WHY"` leaves it out. `localhost:9092` stands for a real broker.
"""

import contextlib
import doctest
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import typer.main

from stream_detector.cli.main import build_app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
SHELLS = ("sh", "bash")
BROKER = "localhost:9092"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page):
    for _, language, rest, text in FENCE.findall(page.read_text()):
        yield language, dict(re.findall(r'(\w+)="([^"]*)"', rest)), textwrap.dedent(text)


def run_shell(script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with open(".output", "w+") as output:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status = shell.wait(300)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # whatever the block left running
        output.seek(0)
        assert status == 0, f"{script}\n{output.read()[-3000:]}"


def run_python(text, namespace, name):
    if ">>>" not in text:
        exec(compile(text, name, "exec"), namespace)
        return
    example = doctest.DocTestParser().get_doctest(text, namespace, name, name, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example, clear_globs=False).failed == 0
    namespace.update(example.globs)


def is_run(language, marks):
    return language in (*SHELLS, "python") and not {"skip", "title"} & marks.keys()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(is_run(*block[:2]) for block in blocks(page))],
    ids=lambda page: page.stem,
)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, marks, text in blocks(page):
        if BROKER in text and (is_run(language, marks) or "title" in marks):
            text = text.replace(BROKER, request.getfixturevalue("broker").servers)
        if "title" in marks:
            Path(marks["title"]).write_text(text)
        elif is_run(language, marks) and language == "python":
            run_python(text, namespace, page.name)
        elif is_run(language, marks):
            run_shell(text)


def test_commands_that_are_only_shown_use_options_that_exist():
    commands = typer.main.get_command(build_app()).commands
    scripts = [text for page in PAGES for language, _, text in blocks(page) if language in SHELLS]
    lines = "\n".join(scripts).replace("\\\n", " ")
    lines = re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", lines)  # quoted text and comments
    calls = re.findall(r"(?:^|[|&] |bin/)stream-detector ([a-z]+)([^|&\n]*)", lines, re.MULTILINE)
    assert calls
    for name, arguments in calls:
        known = {flag for p in commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        words = [word.partition("=")[0] for word in arguments.split()]
        assert {word for word in words if re.match(r"--?[a-zA-Z]", word)} <= {"--help", *known}


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+)", FENCE.sub("", page.read_text())):
        assert (page.parent / target).exists(), target
