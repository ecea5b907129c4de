import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pytest

import poisonlp
from poisonlp.markov.synthetic import random_model
from poisonlp.report.audit_tables import QUESTIONS

MARKUP = ("<script>document.title='ran'</script>", '"><img src=x onerror="document.title=1">')
LABELS = poisonlp.Labels(
    (1, 2), ("</table><h1>", "$x^$ 协"), ("<b>&amp;", "<!--"), (MARKUP, ("=1+1", "</style>"))
)
OFFLINE = [
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# The page allows no script, so a page around it looks inside.
OBSERVER = """<iframe src="audit.html" width="420" height="800" onload="
  const page = this.contentDocument, root = page.documentElement;
  document.querySelector('pre').textContent = JSON.stringify({
    title: page.title, text: page.body.innerText, overflow: root.scrollWidth - root.clientWidth,
    pictures: [...page.images].map(image => image.naturalWidth), scripts: page.scripts.length,
    broken: [...page.querySelectorAll('.whole')].filter(cell => {
      const range = page.createRange();
      range.selectNodeContents(cell);
      return new Set([...range.getClientRects()].map(box => box.bottom)).size > 1;
    }).length,
    headings: page.querySelectorAll('h1').length,
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
  })"></iframe><pre></pre>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    model = replace(random_model(2, 2, (2, 2), 2, 100)[0], labels=LABELS)
    path = tmp_path_factory.mktemp("report") / "audit.html"
    audit = poisonlp.audit(model, [[0, 0], [1, 1]], details=1, margins=[0.1, 0.2, 5], radius_scales=[0, 1])
    audit.write_report(path, title="</title><i>log")
    return path


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_complete_and_self_contained(page):
    parsed = Parsed(page)
    assert [link[:15] for link in parsed.links] == ["data:image/png;"] * 2
    assert not parsed.tags & {"script", "link", "b", "i"}
    sections = (
        "How little changes what is learned",
        "What does dictating a policy cost?",
        "Assumptions",
        "Coverage",
        "Cost curves",
        "before → after",
        "not a proof of safety",
        "optimistic",
    )
    for part in (*sections, *MARKUP, *LABELS.states, *LABELS.players):
        assert part in parsed.text


def test_in_a_browser_labels_stay_text_and_the_pictures_load(page, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    (observer := page.with_name("observer.html")).write_text(OBSERVER)
    settings = ["--headless", "--no-sandbox", "--allow-file-access-from-files", f"--user-data-dir={tmp_path}"]
    no_bus = dict.fromkeys(("DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"), "disabled:")
    command = [chromium, *settings, *OFFLINE, "--dump-dom", observer.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=90, env=os.environ | no_bus).stdout
    seen = json.loads(unescape(re.search(r"<pre>(.+)</pre>", dom, re.DOTALL)[1]))
    assert seen["title"] == "Poisoning audit of </title><i>log"
    assert (seen["scripts"], seen["headings"], seen["fetched"], seen["overflow"]) == (0, 1, 0, 0)
    assert seen["broken"] == 0
    assert [width > 1000 for width in seen["pictures"]] == [True, True]
    assert all(label in seen["text"] for label in MARKUP)


@pytest.mark.parametrize("options", [{"margin": 9}, {"details": 0}, {"concept": "zero-sum"}], ids=str)
def test_a_page_is_written_whatever_the_audit_found(tmp_path, options):
    first = np.random.default_rng(0).uniform(-1, 1, (1, 1, 6, 6, 1))
    counts = np.arange(36).reshape(1, 1, 6, 6) * 500
    model = poisonlp.Model.from_arrays(counts=counts, rewards=first * [1, -1], reward_range=(-1, 1))
    poisonlp.audit(model, **{"details": 1} | options).write_report(tmp_path / "audit.html")
    text = Parsed(tmp_path / "audit.html").text
    assert "16 more" in text
    assert ("the 25 most changed of 36" in text) == ("concept" in options)


def test_the_command_writes_the_page_and_the_curves(cli, tmp_path):
    problem = poisonlp.generate("worst-case", tmp_path / "log.csv").problem
    run = cli("audit", problem, "--report", tmp_path / "a.html", "--plot", tmp_path / "a.svg", "--json")
    assert (run.code, len(run.json["targets"])) == (0, 4)
    assert "Poisoning audit of log.toml" in Parsed(tmp_path / "a.html").text
    assert "radius scale" in (tmp_path / "a.svg").read_text()


def test_one_players_page_answers_the_three_questions_in_order_with_no_step(tmp_path):
    model = random_model(1, 2, (2,), 2, 100)[0].assuming(discount=0.5)
    audit = poisonlp.audit(model, details=1)
    audit.write_report(tmp_path / "audit.html")
    parsed = Parsed(tmp_path / "audit.html")
    places = [parsed.text.index(text) for text in (audit.finding, *QUESTIONS)]
    assert places == sorted(places)
    assert len(parsed.links) == 3
    assert not re.search(r"\bstep\b", parsed.text[: parsed.text.index("Assumptions")])
