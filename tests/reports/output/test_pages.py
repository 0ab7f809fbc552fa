"""The pages in headless Chromium: each is loaded in frames of two widths, which a script inspects."""

import csv
import html
import io
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import accel
from accel.reports.comparison import compare_reports
from accel.reports.output.charts import spans
from accel.reports.output.page import comparison_page, exploration_page, report_page
from accel.reports.output.text import printable, to_csv
from accel.reports.report import performance_report
from accel.reports.search.explore import explore

NAMES = ["<script>", "=1+1", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }}", "long_" * 60]
WIDTHS = (1280, 360)

INSPECTION = """
addEventListener("load", () => {
  const found = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const within = (inner, outer) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1;
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      foreign: all("script, img, link, iframe, [src], [href], [onerror]").length,
      names: all("td.name").map(cell => [cell.textContent, cell.title]),
      headings: all("h2").map(heading => heading.textContent),
      lead: page.querySelector(".lead").textContent,
      points: all(".plot circle").filter(point => point.getBoundingClientRect().width > 0).length,
      astray: all(".plot circle, .plot text").filter(
        mark => !within(mark.getBoundingClientRect(), mark.closest(".plot").getBoundingClientRect())).length,
      drawn: all(".timeline path").filter(path => path.getBoundingClientRect().height > 1).length,
    };
  });
  document.body.textContent = "FOUND" + JSON.stringify(found) + "FOUND";
});
"""


@pytest.fixture(scope="module")
def program():
    random = np.random.default_rng(0)
    y = x = accel.input("x", (12, 16))
    for name in NAMES:
        y = accel.tanh(y @ accel.constant(random.normal(size=(16, 16)) / 4).narrow()).narrow().named(name)
    return accel.Graph({"y": y}).compile({"x": random.normal(size=x.shape)})


@pytest.fixture(scope="module")
def report(program):
    errors = [
        {"name": name, "format": "s16.14", "snr_db": 70.0, "exact": False, "saturated": 0} for name in NAMES
    ]
    return performance_report(program, "tiny") | {"target": "</title><script>", "errors": errors}


@pytest.fixture(scope="module")
def views(program, report, tmp_path_factory):
    """What the browser finds in each page at each width."""
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    pages = {
        "report": report_page(report),
        "explore": exploration_page(explore(dict.fromkeys(NAMES[:2], program), "zynq7020", designs=7)),
        "compare": comparison_page(compare_reports(report, report | {"layers": report["layers"] * 7})),
    }
    keys = [(name, width) for name in pages for width in WIDTHS]
    frames = (
        f'<iframe width="{width}" height="900" srcdoc="{html.escape(pages[name])}"></iframe>'
        for name, width in keys
    )
    folder = tmp_path_factory.mktemp("browser")
    (folder / "frames.html").write_text(f"<script>{INSPECTION}</script>{''.join(frames)}", encoding="utf-8")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = [browser, "--headless", "--no-first-run", *(f"--disable-{part}" for part in quiet)]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--user-data-dir={folder / 'profile'}", "--dump-dom", (folder / "frames.html").as_uri()]
    printed = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    return dict(zip(keys, json.loads(html.unescape(re.findall(r"<body>FOUND(.*)FOUND", printed)[0]))))


def test_pages_stand_alone_and_fit_their_window(views):
    for key, view in views.items():
        assert (view["overflow"], view["foreign"], view["astray"]) == (0, 0, 0), key


def test_every_section_says_where_its_figures_come_from(views):
    for view in views.values():
        assert all(heading.split()[-1] in ("predicted", "measured", "given") for heading in view["headings"])


@pytest.mark.parametrize("width", WIDTHS)
def test_the_report_shows_its_sentence_and_charts(views, report, width):
    view = views["report", width]
    assert view["lead"].startswith(report["summary"])
    assert (view["points"], view["drawn"], len(view["headings"])) == (len(NAMES), 4, 9)
    assert views["explore", width]["points"] == 2 * 7


def test_names_stay_text(views):
    cells = views["report", WIDTHS[0]]["names"]
    assert [title for _, title in cells] == NAMES * 3
    assert [text.partition(": dense")[0] for text, _ in cells[:2]] == NAMES[:2]
    assert [text for text, _ in cells[-5:-1]] == NAMES[:4]
    assert [text for text, _ in views["explore", WIDTHS[0]]["names"]] == NAMES[:2]


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(report):
    rows = list(csv.DictReader(io.StringIO(to_csv(report["layers"]))))
    assert [row["name"] for row in rows] == [NAMES[0], "'=1+1", *NAMES[2:]]
    assert sum(int(row["cycles"]) for row in rows) == report["cycles"]
    names = ["+1", " -1", "@SUM(A1)", "\t=1", "a\r\n=1"]
    assert to_csv([{"name": name, "saving": -0.5} for name in names]).splitlines()[1:] == [
        f'"{text}",-0.5' for text in ("'+1", "' -1", "'@SUM(A1)", r"\t=1", r"a\r\n=1")
    ]
    assert printable("größe\x1b[2J") == r"größe\x1b[2J"


def test_short_layers_share_a_numbered_span_and_a_long_one_keeps_its_own():
    layers = [{"name": "n", "label": "dense", "cycles": cycles} for cycles in [1] * 100 + [90] + [1] * 110]
    found = spans(layers)
    assert sum(span["share"] for span in found) == pytest.approx(1)
    assert 8 <= sum(span["is_wide"] for span in found) <= 12
    assert {"first": 101, "share": 0.3, "title": "101: n: dense", "is_wide": True} in found
