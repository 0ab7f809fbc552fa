import pytest

import accel
from accel.errors import InputError
from accel.reports.energy import load_energy_table

FREE = dict.fromkeys(("on_chip_factor", "port_pj", "static_watts"), 0)


def report(target="matmul:m=8,n=8,k=16", engine="tiny", **options):
    return accel.performance_report(accel.load_target(target).program, engine, advise=False, **options)


@pytest.mark.parametrize(
    ("prices", "picojoules"),
    [
        ({"multiply_add_16x16": 3}, 3 * 8 * 8 * 16),
        ({"port_write": 5, "out_read": 1}, 5 * 2 * 64 + 64),
        ({"multiply_add_8x8": 3}, 0),
    ],
)
def test_a_price_is_paid_for_each_of_its_events(prices, picojoules):
    assert report(energy_table=FREE | {"prices": prices})["energy"] * 1e12 == pytest.approx(picojoules)


def test_static_power_is_paid_for_the_time_on_the_board():
    found = report(energy_table=FREE | {"static_watts": 2})
    assert found["energy"] == pytest.approx(2 / found["per_second"]) and found["watts"] == pytest.approx(2)


def test_parts_items_layers_and_kinds_all_sum_to_the_energy_of_a_sample():
    whole, found = (report("isa-step:inputs=24,units=16,batch=40", samples=count) for count in (1, 40))
    assert found["energy"] == pytest.approx(whole["energy"] / 40) and found["basis"]["energy"] == "predicted"
    assert found["per_second"] == pytest.approx(40 * whole["per_second"])
    for rows in (found["layers"], found["by_kind"]):
        assert sum(row["energy"] for row in rows) == pytest.approx(found["energy"])
    dynamic = sum(item["joules"] for item in found["energy_items"]) / 40
    assert dynamic + found["energy_parts"]["static"] == pytest.approx(found["energy"])
    assert sum(found["energy_parts"].values()) == pytest.approx(found["energy"])


def test_multiply_adds_are_priced_by_the_widths_of_their_operands():
    table = FREE | {"on_chip_factor": 1, "add_pj": 0, "multiply_pj": 1}
    for bits, price in ((8, 1), (16, 4)):
        items = report(f"matmul:m=8,n=8,k=16,bits={bits}", energy_table=table)["energy_items"]
        found = [(item["name"], item["picojoules"]) for item in items if "multiply" in item["name"]]
        assert found == [(f"multiply_add_{bits}x{bits}", pytest.approx(price))]


def test_a_file_replaces_only_the_prices_that_it_gives(tmp_path):
    (tmp_path / "asic.toml").write_text("\ufeffOn_Chip_Factor = 1\r\n[prices]\r\nport_read = 40\r\n", "utf-8")
    table, usual = load_energy_table(tmp_path / "asic.toml"), load_energy_table()
    assert (table.on_chip_factor, table.prices, table.add_pj) == (1, {"port_read": 40}, usual.add_pj)
    assert table.source != usual.source


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("static_watt = 1", "no setting 'static_watt'; try static_watts"),
        ("port_pj = -1", "port_pj must be a number from 0 up"),
        ("port_pj = nan", "port_pj must be a number from 0 up"),
        ('port_pj = "3"', "port_pj must be a number from 0 up"),
        ("prices = 3", "prices must be a table"),
        ("[prices]\nmac = 1", "no item 'mac' to price"),
        ("[prices]\na_read = true", "a_read must be a number"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "prices.toml").write_text(text)
    with pytest.raises(InputError, match=f"prices.toml: .*{message}"):
        load_energy_table(tmp_path / "prices.toml")
