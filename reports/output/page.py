"""Self-contained HTML pages. They have no scripts, and every value in them is escaped."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from accel.reports.output import charts, text
from accel.reports.search.advice import NAMES
from accel.version import __version__


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        each.__name__: each
        for each in (
            text.duration,
            text.number,
            text.short,
            text.size,
            text.describe,
            text.printable,
            text.brief,
            text.joules,
            text.design_name,
            text.layer_title,
            text.slowest,
            text.most_changed,
            text.compared,
            text.numbered,
            charts.area,
            charts.spans,
        )
    }
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format, "zip": zip}
    environment.globals |= {"names": NAMES, "version": __version__}
    environment.globals |= {"many_layers": text.MANY_LAYERS, "few_layers": text.FEW_LAYERS}
    return environment.get_template(template).render(values)


def report_page(report: Mapping[str, Any]) -> str:
    return _render("report.html", report=report, roofline=charts.roofline(report))


def exploration_page(result: Mapping[str, Any]) -> str:
    designs = sorted(result["designs"] + result["dataflow"], key=lambda design: design["cycles"])
    notes = text.alternatives(result)
    return _render("explore.html", result=result, designs=designs, charts=charts.fronts(designs), notes=notes)


def comparison_page(result: Mapping[str, Any]) -> str:
    return _render("compare.html", result=result)
