"""Every example in the manual and every sample script runs, and the manual's links lead somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dmxlite

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", ROOT / "samples" / "README.md", *(ROOT / "docs").rglob("*.md")])
# monthly.dmx needs a database, and has its own test.
SCRIPTS = sorted(path for path in (ROOT / "samples").glob("*.dmx") if path.name != "monthly.dmx")
BLOCK = re.compile(r"^```(sql|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def name_of(path):
    return path.relative_to(ROOT).as_posix()


@pytest.fixture
def samples(tmp_path, monkeypatch):
    directory = Path(shutil.copytree(ROOT / "samples", tmp_path / "samples"))
    monkeypatch.chdir(directory)
    return directory


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))], ids=name_of
)
def test_the_examples_of_a_page_run(page, samples, con):
    namespace = {}
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, name_of(page), "exec"), namespace)
            continue
        for statement in dmxlite.parse(code, name_of(page)):
            assert con.run(statement).rowcount != 0, f"no rows from {statement.span.text}"


@pytest.mark.parametrize("script", SCRIPTS, ids=name_of)
def test_a_sample_script_gives_rows_and_can_be_rerun(script, samples, con):
    for _ in range(2):
        for statement in dmxlite.parse(script.read_text(encoding="utf-8"), script.name):
            assert con.run(statement).rowcount != 0, f"no rows from {statement.span.text}"
    assert script.name in (samples / "README.md").read_text(encoding="utf-8")


def test_the_generator_writes_the_sample_data(tmp_path):
    subprocess.run([sys.executable, ROOT / "samples" / "generate.py", tmp_path / "data"], check=True)
    shipped = sorted((ROOT / "samples" / "data").glob("*.csv"))
    assert [path.name for path in shipped] == sorted(path.name for path in (tmp_path / "data").iterdir())
    for path in shipped:
        assert (
            path.read_text().splitlines()[:50]
            == (tmp_path / "data" / path.name).read_text().splitlines()[:50]
        )


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                heading
            )


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [name_of(page) for page in (ROOT / "docs").rglob("*.md") if name_of(page) not in readme] == []
