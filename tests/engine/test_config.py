import dataclasses

import pytest

from accel.engine.commands import fingerprint
from accel.engine.config import PRESETS, load_engine
from accel.errors import InputError
from accel.hdl.verilog import design_hash


def load(tmp_path, text):
    (tmp_path / "engine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_engine(tmp_path / "engine.toml")


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_survives_being_written(name, tmp_path):
    assert load(tmp_path, PRESETS[name].to_toml()) == load_engine(name.upper()) == PRESETS[name]


@pytest.mark.parametrize(
    "text",
    [
        'base = "tiny"\ntables = 2\n',
        "\ufeff# mine\r\n\r\nBase='Tiny'\r\nTABLES=2",
        'tables = 0x2  # two\nbase = "tiny"',
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    assert load(tmp_path, text) == PRESETS["tiny"].replace(tables=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rows = 65", "rows must be from 2 to 64"),
        ("columns = 14", "columns must be a multiple of 4"),
        ("rows = 7\npacking = 2", "rows must be a multiple of 2"),
        ("lanes = 6", "lanes must be a power of two"),
        ("local_bytes = 1000", "local_bytes must be a multiple of 1024"),
        ("rows = true", "rows must be a positive whole number"),
        ('rows = "8"', "rows must be a positive whole number"),
        ("colums = 8", "there is no setting 'colums'; try columns"),
        ("rows = 8\nRows = 4", "given twice"),
        ('base = "huge"', "base must be one of"),
        ("lanes = 32", "lanes must be a power of two from 2 to 16"),
        ("index_words = 8", "index_words must be"),
        ("rows: 8", "line 1"),
        ("rows = 8".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_files_name_the_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=f"engine.toml: .*{cause}"):
        load(tmp_path, text)


@pytest.mark.parametrize("identity", [fingerprint, pytest.param(design_hash, marks=pytest.mark.full)])
def test_every_setting_changes_the_fingerprint_and_the_design_hash(identity):
    base = PRESETS["tiny"]
    engines = [base]
    for name, value in dataclasses.asdict(base).items():
        for other in (2 * value, value // 2, value + 1) if value else ():
            try:
                engines.append(base.replace(**{name: other}))
                break
            except InputError:
                continue
    assert len(engines) > 15
    assert len({*map(identity, engines)}) == len(engines)
