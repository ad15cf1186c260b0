"""The manual's Python and shell blocks run, and its links lead somewhere. For C++: tests/manual."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
COMMAND = os.environ.get("DAGMILL_COMMAND", "dagmill")
MANUAL = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def code(page, language):
    return "\n".join(text for kind, text in BLOCK.findall(page.read_text()) if kind == language)


def prose(page):
    return BLOCK.sub("", page.read_text())


def for_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture
def folder(tmp_path):
    """Stands in for a checkout that has been built."""
    for name in ["examples", "tests"]:
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "dagmill").symlink_to(Path(shutil.which(COMMAND)).resolve())
    return tmp_path


@for_pages([page for page in MANUAL if code(page, "sh") or code(page, "python")])
def test_blocks_run(run_python, folder, page):
    """The shell blocks go first, so that Python may read what they wrote."""
    environment = os.environ | {"PATH": f"{folder / 'build'}:{os.environ['PATH']}"}
    shell = ["bash", "-exo", "pipefail", "-c", code(page, "sh")]
    subprocess.run(shell, cwd=folder, env=environment, check=True, timeout=120)

    source = code(page, "python")
    for library in re.findall(r"^(?:import|from) (?!dagmill)(\w+)", source, re.MULTILINE):
        pytest.importorskip(library)
    run_python(source, cwd=folder)


@for_pages(sorted({*MANUAL, *ROOT.glob("*.md"), *ROOT.glob("bench/*.md")}))
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_every_limit_is_listed():
    limits = re.findall(r"constexpr \S+ (k\w+)", (ROOT / "include/dagmill/limits.hpp").read_text())
    listed = re.findall(r"`(k[A-Z]\w+)`", (ROOT / "docs/numbers-and-limits.md").read_text())
    assert set(listed) == set(limits)
