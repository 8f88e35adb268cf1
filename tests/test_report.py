import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from palme_experiments.evaluation.evaluate import evaluate
from palme_experiments.evaluation.job import Job
from palme_experiments.reporting.report import write_report
from plug_ins import HOSTILE


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.elements if attribute in attributes]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for planner in ("oracle", "plug_ins:Oracle", "plug_ins:StopsEarly"):
        job = Job(suite="plug_ins:HOSTILE_ROBOT", planner=planner, episodes=6)
        evaluate(job, folder / planner.replace(":", "."), workers=1)
    (folder / "training").mkdir()
    metrics = (
        {"step": step, "loss": 1 / step, "loss/a$^$": 1 / step, "validation/a": 0.5} for step in (1, 2)
    )
    (folder / "training/metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in metrics))
    write_report([folder])
    return folder


def test_the_page_is_self_contained_and_its_cells_open_episodes(folder):
    page = Page((folder / "report.html").read_text())
    assert not {"script", "link"} & {tag for tag, _ in page.elements}
    assert any(HOSTILE in text for text in page.texts)
    assert len(page.values("src")) > 15
    assert all(source.startswith("data:image/png") for source in page.values("src"))
    assert {link[1:] for link in page.values("href")} - {"tables"} == set(page.values("id")) != set()


def test_markdown_keeps_goals_as_text(folder):
    page = Page(MarkdownIt().enable("table").render((folder / "report.md").read_text()))
    assert HOSTILE in page.texts
    assert not {"script", "a"} & {tag for tag, _ in page.elements}
    assert "100.0% (6/6) [61.0, 100.0]" in page.texts
    assert (folder / page.values("src")[0]).exists()


def test_latex_keeps_goals_as_text(folder):
    text = (folder / "report.tex").read_text()
    assert r"\textless{}script\textgreater{}" in text
    assert r"50\% \textbackslash{}input\{x\}" in text
    assert not re.search(r"(?<!\\)[%_]|\||\\input", text)


def test_a_spreadsheet_gets_no_formula(folder):
    with (folder / "report-episodes.csv").open(newline="") as file:
        episodes = list(csv.DictReader(file))
    assert [episode["goal"] for episode in episodes] == ["'" + HOSTILE] * 18
    with (folder / "report.csv").open(newline="") as file:
        assert [(row["successes"], row["stop"]) for row in csv.DictReader(file)] == [
            ("6", "0"),
            ("0", "6"),
            ("6", "0"),
        ]


def test_the_paired_test_may_not_know(folder):
    verdicts = re.findall(
        r"\| (\d+) \| (\d+) \| ([\d.]+) \| (cannot tell|. is better) \|", (folder / "report.md").read_text()
    )
    assert sorted(verdicts) == [
        ("0", "0", "1", "cannot tell"),
        ("0", "6", "0.0312", "B is better"),
        ("6", "0", "0.0312", "A is better"),
    ]


def test_a_report_replaces_only_a_report(cli, folder):
    cli.ok("report", folder)
    Path("mine").mkdir()
    Path("mine/report.md").write_text("my notes")
    assert "nothing is overwritten" in cli.error("report", "mine", folder)
    assert Path("mine/report.md").read_text() == "my notes"
    assert "No results.json" in cli.error("report", "mine")
