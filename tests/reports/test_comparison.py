import json

import pytest

from accel.errors import InputError
from accel.reports.comparison import compare_reports


def report(*layers, **keys):
    rows = [{"name": "n", "label": label, "cycles": cycles} for label, cycles in layers]
    return {"board": {"name": "b"}, "summary": "", "engine": {"rows": 4}, "layers": rows, "cycles": 10} | keys


def test_layers_pair_up_around_one_that_only_one_report_has():
    first, second = report(("a", 2), ("b", 4), ("c", 8)), report(("copy", 1), ("a", 1), ("x", 12), ("c", 0))
    assert [tuple(row.values()) for row in compare_reports(first, second)["layers"]] == [
        ("copy", None, 1, None),
        ("a", 2, 1, 0.5),
        ("b / x", 4, 12, 3),
        ("c", 8, 0, 0),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_without_energy_kinds_or_labels_is_compared_in_the_rest(tmp_path, encoding):
    (tmp_path / "old.json").write_text(json.dumps(report(layers=[{"name": "größe", "cycles": 3}])), encoding)
    found = compare_reports(tmp_path / "old.json", report(("größe", 6), energy=2.0, engine={"rows": 8}))
    assert [(row["name"], row["ratio"]) for row in found["figures"]] == [("cycles", 1), ("energy", None)]
    assert [row["ratio"] for row in found["layers"] + found["settings"]] == [2, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "is not a report"),
        ({"cycles": 1}, "lacks the key 'board'"),
        (report(cycles="many"), "many is not a count"),
        (report(energy=float("nan")), "nan is not a count"),
        (report(cycles=10**400), "is not a count"),
        (report(layers=[3]), "is not a report"),
    ],
)
def test_what_is_not_a_report_is_refused(tmp_path, content, message):
    (tmp_path / "r.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"r.json: .*{message}"):
        compare_reports(report(), tmp_path / "r.json")
