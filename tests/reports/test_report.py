from dataclasses import replace

import pytest

import accel
from accel.compiler.image import compile_program
from accel.engine.config import PRESETS
from accel.errors import InputError
from accel.hdl.boards.catalogue import load_board
from accel.ir.batching import batched
from accel.reports.report import performance_report
from accel.reports.search import trials
from accel.reports.system import system_times
from accel.timing import predict


def program_of(name):
    if name == "windows":
        x = accel.input("x", (40, 70), accel.Format(16))
        return accel.Graph({"y": accel.windows(x, (7, 7)).max((-2, -1))}).compile()
    return accel.load_target(name).program


@pytest.mark.parametrize(
    ("name", "engine", "limit", "best"),
    [
        ("matmul:m=64,n=64,k=256", "tiny", "array", "array's"),
        ("add:size=96", "de2i150", "port", "port"),
        ("windows", "ulx3s", "lanes", "lanes"),
        ("matmul:m=2,n=2,k=2", "large", "latency", None),
    ],
)
def test_the_first_sentence_names_the_limit_and_a_change_that_was_tried(name, engine, limit, best):
    program = program_of(name)
    report = performance_report(program, engine)
    change = min(report["changes"], key=lambda row: row["cycles"])
    changed = PRESETS[engine].replace(**change["settings"])
    assert report["limit"] == limit
    assert change["cycles"] == predict(compile_program(program, changed)).cycles
    if best:
        assert best in change["change"]
        verb = "would save" if change["exceeds"] else "would help most, with"
        assert f"{change['change'][1:]} {verb} {change['saving']:.0%}" in report["summary"]


def test_the_first_change_fits_the_board_though_another_saves_more():
    report = performance_report(program_of("add:size=96"), "tiny", replace(load_board("ulx3s"), luts=1 << 20))
    first, best = report["changes"][0], max(report["changes"], key=lambda row: row["saving"])
    assert not first["exceeds"] and "port_bits" in best["exceeds"]
    fits = [not row["exceeds"] for row in report["changes"]]
    assert fits == sorted(fits, reverse=True)
    assert "but exceeds the port width of ulx3s." in report["summary"]


def test_a_batch_and_eight_bits_are_tried_for_a_network(network):
    report = performance_report(network.program, "edge", "zynq7020", precision=network.precision)
    batch, narrow = (next(x for x in report["changes"] if key(x)) for key in (is_batch, lambda x: x["bits"]))
    image = compile_program(batched(network.program, 16), PRESETS["edge"])
    assert (batch["batch"], batch["cycles"]) == (16, round(predict(image).cycles / 16))
    # The array of this engine takes only bytes.
    assert report["changes"][0] is narrow and narrow["saving"] > 0.5
    assert not any(map(is_batch, performance_report(network.program, "tiny", samples=2)["changes"]))


def is_batch(change):
    return change["batch"] > 1


def test_kinds_have_all_the_cycles(network):
    report = performance_report(network.program, "tiny", advise=False)
    assert {"convolution", "dense"} <= set(report["kinds"])
    assert sum(report["kinds"].values()) == report["cycles"]


def test_sixteen_times_the_multipliers_and_the_report_says_why_it_is_not_sixteen_times_as_fast():
    program = program_of("conv:cin=16,cout=3,size=24,kernel=5,stride=1")
    small, large = (performance_report(program, engine, advise=False) for engine in ("tiny", "large"))
    assert large["multipliers"] == 16 * small["multipliers"] and small["cycles"] < 8 * large["cycles"]
    assert (small["limit"], large["limit"]) == ("array", "shape")
    filled = large["utilization"] / large["busy"]["array"]
    assert f"the layers fill only {filled:.0%} of its 16 x 16 multipliers" in large["summary"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_changes_tried_on_cropped_layers_are_close_to_those_on_whole_ones(monkeypatch):
    program = program_of("conv:cin=4,cout=16,size=200,kernel=3,stride=1")
    whole = {str(row["settings"]): row["saving"] for row in performance_report(program, "ulx3s")["changes"]}
    monkeypatch.setattr(trials, "LARGEST_WHOLE", 100_000)
    monkeypatch.setattr(trials, "CROPPED", 80_000)
    report = performance_report(program, "ulx3s", workers=1)
    assert report["changes_cropped"]
    assert {str(row["settings"]): row["saving"] for row in report["changes"]} == pytest.approx(
        whole, abs=0.06
    )


def test_the_system_by_hand():
    board = replace(load_board("de2i150"), link_megabytes=1, link_latency_us=100, clock_mhz=10)
    times = system_times(
        program_of("matmul:m=10,n=20,k=30"), board, 50_000, host_seconds=0.099, prepare_seconds=0.001
    )
    link = 2 * (300 + 600 + 200) / 1e6 + 100e-6
    assert times["stages"] == pytest.approx({"host": 0.001, "link": link, "engine": 0.005})
    assert times["limit"] == "engine"
    assert times["speedup"] == pytest.approx(0.1 / (0.006 + link))
    assert times["speedup_overlapped"] == pytest.approx(0.1 / 0.005)
    assert times["speedup_bound"] == pytest.approx(0.1 / link)


def test_a_faster_engine_clock_meets_the_memorys_limit():
    program = program_of("add:size=128")
    slow, fast, faster = (
        performance_report(program, board=replace(load_board("de2i150"), clock_mhz=clock), advise=False)
        for clock in (25, 50, 400)
    )
    assert slow["cycles"] == fast["cycles"] == fast["system"]["cycles"]
    assert slow["system"]["stages"]["engine"] == pytest.approx(
        2 * fast["system"]["stages"]["engine"], rel=0.1
    )
    assert faster["system"]["stages"]["engine"] >= sum(faster["traffic"].values()) / (150e6 * 4)


def test_a_serial_link_limits_the_ulx3s():
    report = performance_report(program_of("conv:size=64"), "ulx3s", advise=False)
    assert (report["board"]["name"], report["system"]["limit"]) == ("ulx3s", "link")
    assert "On ulx3s, the link takes longer than the engine" in report["summary"]


def test_a_board_brings_its_own_engine_and_another_that_does_not_fit_is_called_out():
    program = program_of("conv:size=16")
    for board in ("de2i150", "ULX3S", "Icepi-Zero"):
        report = performance_report(program, board=board, advise=False)
        assert report["engine"] == vars(PRESETS[report["board"]["name"]]) and not report["exceeds"]
    summary = performance_report(program, "de2i150", "ulx3s", advise=False)["summary"]
    assert "This engine exceeds the multipliers and port width of ulx3s." in summary


def test_a_board_file_has_only_the_limits_that_it_gives(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('\ufeffFamily = "XC7"\r\nLUTS = 20_000\r\nclock_mhz = 62.5\r\n', encoding="utf-8")
    board = load_board(path)
    assert (board.name, board.family, board.limits, board.clock_mhz) == ("mine", "xc7", {"luts": 20000}, 62.5)
    path.write_text('base = "zynq7020"\nusable = 1\ndsps = 80\n')
    assert load_board(path).limits == {"luts": 53200, "ffs": 106400, "dsps": 80, "block_rams": 280}
    assert load_board("Zynq-7020") is load_board("zynq7020")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("luts = 5", "family must be one of"),
        ('family = "ecp5"', "needs a limit"),
        ('base = "ulx3s"\nlut = 5', "no setting 'lut'; try luts"),
        ('base = "ulx3s"\nluts = "many"', "luts must be a positive whole number"),
        ('base = "ulx3s"\nluts = true', "luts must be a positive whole number"),
        ('base = "ulx3s"\nclock_mhz = nan', "clock_mhz must be a positive number"),
        ('base = "ulx3s"\nusable = 85', "at most 1"),
        ('base = "ulx3s"\nlink = 3', "text in quotes"),
        ('base = "pynq"', "base must be one of"),
        ("luts 5", "line 1"),
    ],
)
def test_a_bad_board_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "board.toml").write_text(text)
    with pytest.raises(InputError, match=f"board.toml: .*{message}"):
        load_board(tmp_path / "board.toml")
