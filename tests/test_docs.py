"""The manual's examples run, and its links lead somewhere.

Blocks marked `python` and `console` are run. Those marked `py` and `sh` need the reader's own data.
"""

import re
import shlex
import shutil

import pytest
from helpers import ROOT, run

from scripts import pages
from taylorboost.__main__ import COMMANDS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "models/README.md"]
SUBCOMMANDS = {module: name for name, (module, _) in COMMANDS.items()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_and_links(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "videos", tmp_path / "videos")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for kind, code in re.findall(r"```(python|console)\n(.*?)```", text, re.S):
        if kind == "python":
            exec(code, names)
        for module, arguments in re.findall(r"^\$ python -m (\S+) (.*)", code, re.M):
            ran = run(SUBCOMMANDS[module], *shlex.split(arguments))
            assert ran.status == 0, ran.err
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists()


def test_ci_runs_the_readmes_test_command():
    [command] = re.findall(
        r"^python3 .*pytest$", (ROOT / "README.md").read_text(encoding="utf-8"), re.M
    )
    assert command in (ROOT / ".ci/run").read_text()


def test_a_measured_table_replaces_only_its_own_section(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "DOCS", tmp_path)
    page = tmp_path / "page.md"
    text = "<!-- a -->\n{}<!-- end -->\nkept\n<!-- b -->\n<!-- end -->\n"
    page.write_text(text.format(""))
    for table in ("first", "second"):
        pages.put("a", table)
        assert page.read_text() == text.format(table + "\n")
