"""The manual is true: its code runs, the examples run, and its links lead somewhere."""

import inspect
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest

import ebci
from ebci import _cli

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    path for each in ("*.md", "docs/**/*.md", "examples/*.md") for path in ROOT.glob(each)
)
SCRIPTS = sorted((ROOT / "examples").glob("*.py"))

# "console" marks commands that install, test, benchmark or take minutes.
RUN = {"python", "sh"}
SHOWN = {"console", "text", "json", "bibtex", "math"}

BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)|(?:src|href)=\"([^\"]+)")
QUOTED = re.compile(r"'[^']*'|\"[^\"$`]*\"")
PLAIN_COMMAND = re.compile(r"ebci [\w ./=,-]*")


def name(path):
    return path.relative_to(ROOT).as_posix()


def blocks(page):
    """The language, first line number and text of each fenced block."""
    text = page.read_text(encoding="utf-8")
    for match in BLOCK.finditer(text):
        indent, language, code = match.groups()
        line = text.count("\n", 0, match.start(3))
        yield language, line, re.sub(f"(?m)^{indent}", "", code)


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The fragments that GitHub gives to the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_shell(code):
    """Run each line on its own. Plain `ebci` commands are spared the start of a new Python."""
    for command in filter(str.strip, code.replace("\\\n", " ").splitlines()):
        if not PLAIN_COMMAND.fullmatch(QUOTED.sub("", command)):
            run_bash(command)
            continue
        try:
            status = _cli.main(shlex.split(command)[1:])
        except SystemExit as stop:
            status = stop.code
        assert status == 0, command


def run_bash(code):
    if os.name == "nt":
        pytest.skip("the manual's commands are for a POSIX shell")
    python = shlex.quote(sys.executable)
    functions = f'python() {{ {python} "$@"; }}; ebci() {{ python -m ebci "$@"; }}\n'
    subprocess.run(
        ["bash", "-o", "pipefail", "-c", functions + code],
        env={**os.environ, "PYTHONPATH": str(Path(ebci.__file__).parents[1])},
        stdin=subprocess.DEVNULL,
        check=True,
        timeout=300,
    )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """What a reader has: a folder that holds the examples."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    yield tmp_path
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.mark.compiled
@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_code_of_a_page_runs(page):
    variables = {"__name__": "__main__"}
    for language, line, code in blocks(page):
        assert language in RUN | SHOWN, f"the block at line {line} needs a known language"
        if language == "python":
            exec(compile("\n" * line + code, str(page), "exec"), variables)
        elif language == "sh":
            run_shell(code)


@pytest.mark.compiled
@pytest.mark.parametrize("script", SCRIPTS, ids=name)
def test_an_example_runs_and_leaves_the_data_as_shipped(script, folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name(script)])
    runpy.run_path(str(folder / name(script)), run_name="__main__")
    for shipped in (ROOT / "examples").glob("*.csv"):
        assert (folder / name(shipped)).read_text() == shipped.read_text()


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_of_a_page_resolve(page):
    broken = []
    for match in LINK.finditer(re.sub(r"`[^`\n]*`", "", prose(page))):
        link = urlsplit(match[1] or match[2])
        if link.scheme:
            continue
        target = page.parent / unquote(link.path) if link.path else page
        if not target.exists() or (link.fragment and unquote(link.fragment) not in anchors(target)):
            broken.append(link.geturl())
    assert not broken


@pytest.mark.compiled
@pytest.mark.usefixtures("folder")
def test_the_tutorial_shows_what_its_command_gives(capsys):
    page = ROOT / "docs" / "tutorial.md"
    run_shell(next(code for language, _, code in blocks(page) if language == "sh"))
    shown = next(code for _, _, code in blocks(page) if code.startswith("95%"))
    assert shown.removesuffix("  ...\n") in capsys.readouterr().err

    numbers = ["estimate", "se", "shrunk", "lower", "upper", "shrinkage"]
    for school, *row in pd.read_csv("shrunk.csv", nrows=2)[["school", *numbers]].to_numpy():
        cells = " | ".join(f"{number:.2f}".replace("-", "−") for number in row)
        assert f"| {school} | {cells} | OK |" in prose(page)


def test_the_examples_page_lists_every_script():
    listed = (ROOT / "examples" / "README.md").read_text(encoding="utf-8")
    assert [script.name for script in SCRIPTS if script.name not in listed] == []


def test_the_reference_holds_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    members = [getattr(ebci, public) for public in dir(ebci)]
    for module in [ebci, *filter(inspect.ismodule, members)]:
        assert f"::: {module.__name__}\n" in pages
        public = filter(callable, (getattr(module, each) for each in module.__all__))
        assert [each for each in public if not each.__doc__] == []
