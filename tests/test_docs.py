"""Every python and sh block of the manual runs, in page order. Of the README, only the python blocks do."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_the_blocks_run(page, tmp_path, monkeypatch, request):
    text, languages = page.read_text(encoding="utf-8"), ["python", "sh"][: 1 + (page.name != "README.md")]
    blocks = [block for block in BLOCK.finditer(text) if block[1] in languages]
    if any("POISONLP_DATA" in block[2] for block in blocks):
        monkeypatch.setenv("POISONLP_DATA", str(request.getfixturevalue("public_data").resolve()))
    for folder in ("instances", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    for block in blocks:
        line = text.count("\n", 0, block.start(2))
        if block[1] == "python":
            # The padding makes a traceback point at the page's own line.
            exec(compile("\n" * line + block[2], page, "exec"), namespace)
        else:
            run = subprocess.run(["sh", "-ec", block[2]], capture_output=True, text=True, timeout=300)
            assert run.returncode == 0, f"{page.name}:{line}\n{run.stdout}{run.stderr}"


@each_page
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)]+))?\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in headings]
