"""One kind of board serves building, reports and the search."""

from dataclasses import replace

import pytest

import accel
from accel import InputError
from accel.hdl.boards.catalogue import load_board
from accel.sim.board import pins

ENGINE = accel.load_engine("tiny").replace(memory_bytes=32 << 20)
PROGRAM = accel.load_target("matmul:m=8,n=8,k=16").program


def own_board(size="25F", **settings):
    platform = f"amaranth_boards.ulx3s:ULX3S_{size}_Platform"
    return accel.Board(
        **{"platform": platform, "loader": "ulx3s", "engine": ENGINE, "clock_mhz": 50} | settings
    )


def test_a_board_to_build_for_is_reported_on_and_searched():
    report = accel.performance_report(PROGRAM, board=own_board(), advise=False)
    assert report["engine"] == vars(ENGINE) and not report["exceeds"]
    board = report["board"]
    assert (board["dsps"], board["memory_mhz"], board["link"]) == (28, 50, "serial, 3 Mbaud")
    assert accel.explore({"product": PROGRAM}, own_board(), designs=3)["choice"]["resources"]["dsps"] <= 28


def test_its_budget_follows_from_its_fpga():
    assert replace(own_board("85F", clock_mhz=87.5), name="ulx3s").figures == load_board("ulx3s").figures
    assert own_board("45F").dsps == 72 and own_board("45F", dsps=30).limits == {"dsps": 30}


def test_the_search_keeps_to_the_bursts_that_a_board_takes():
    found = accel.explore({"product": PROGRAM}, "zynq7020", engine="de2i150", designs=6)
    assert {design["engine"]["max_burst"] for design in found["designs"]} == {16}


def test_commands_take_either_kind_of_file(command, tmp_path):
    script, settings = tmp_path / "mine.py", tmp_path / "mine.toml"
    script.write_text("import accel\nBOARD = accel.Board(name='mine', family='xc7', dsps=300)")
    settings.write_text('base = "ulx3s"\nengine = "icepi_zero"\nclock_mhz = 200')
    for path, dsps, rows in ((script, 300, 8), (settings, 156, 4)):
        result = command(f"report matmul:m=8,n=8,k=16 --no-advice --board {path}")
        assert (result["board"]["name"], result["board"]["dsps"], result["engine"]["rows"]) == (
            "mine",
            dsps,
            rows,
        )
    assert "20 to 110 MHz" in command(f"build --board {settings} -o {tmp_path}", status=2)["error"]
    assert "no ECP5 platform" in command(f"build --board {script} -o {tmp_path}", status=2)["error"]


def test_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match="there is no platform"):
        own_board("99F")
    with pytest.raises(InputError, match="not a dict"):
        accel.performance_report(PROGRAM, board={"luts": 5})
    (tmp_path / "board.toml").write_text('platform = "os:getcwd"')
    with pytest.raises(InputError, match=r"platform can be set only in a \.py file"):
        load_board(tmp_path / "board.toml")


def test_its_simulation_is_found_again_without_generating_it():
    from accel.hdl.digests import code_digest

    board = load_board("ulx3s")
    keys = [
        code_digest(pins._sources, each, type(board.open_platform())) for each in (board, board, own_board())
    ]
    assert None not in keys and keys[0] == keys[1] != keys[2]
