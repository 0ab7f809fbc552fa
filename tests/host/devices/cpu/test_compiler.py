"""Finding Clang, and the cache of what it compiles."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import accel
from accel.host.devices.cpu import compiler

SOURCE = "int answer(void) { return ANSWER; }"


@pytest.fixture
def answer(devices, tmp_path, monkeypatch):
    """Compiles, loads, calls and unloads a library, with an empty cache at first."""
    clang = devices("cpu").clang
    monkeypatch.setenv("ACCEL_CACHE", str(tmp_path / "cache"))

    def call(value=42):
        library = compiler.compiled.__wrapped__(clang, SOURCE, (f"-DANSWER={value}", "-x", "c"))
        return library.functions.answer()

    return call


def test_a_library_is_compiled_once_for_its_flags_and_processor(answer, tmp_path, monkeypatch):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(answer, [42, 42, 7])) == [42, 42, 7]
    with monkeypatch.context() as patch:
        patch.setattr(compiler, "_compile", None)
        assert answer() == 42
    monkeypatch.setattr(compiler, "processor_identity", lambda: "another")
    assert answer() == 42
    assert len(list(tmp_path.rglob("*.so"))) == 3


@pytest.mark.parametrize("damage", ["cut short", "emptied", "changed", "swapped"])
def test_a_damaged_library_is_built_again(answer, tmp_path, damage):
    answer(7)
    (other,) = tmp_path.rglob("*.so")
    answer(0x1234567)
    (path,) = set(tmp_path.rglob("*.so")) - {other}
    whole = path.read_bytes()
    changed = whole.replace((0x1234567).to_bytes(4, "little"), bytes(4))
    contents = {"cut short": whole[:5000], "emptied": b"", "changed": changed, "swapped": other.read_bytes()}
    path.write_bytes(contents[damage])
    assert answer(0x1234567) == 0x1234567
    assert path.read_bytes() == whole


def test_a_cache_that_cannot_be_written_changes_no_result(answer, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert answer() == 42


@pytest.mark.parametrize(("clang", "cause"), [("absent", "not a program"), ("false", "cannot compile")])
def test_a_missing_or_broken_compiler_names_the_cause_and_the_cure(monkeypatch, clang, cause):
    monkeypatch.setenv("ACCEL_CLANG", clang)
    with pytest.raises(accel.UnavailableError, match=f"{cause}.*apt install clang"):
        accel.open_device("cpu")


def test_the_newest_clang_on_the_path_is_found(tmp_path, monkeypatch):
    monkeypatch.delenv("ACCEL_CLANG", raising=False)
    monkeypatch.setattr(compiler.sys, "executable", str(tmp_path / "elsewhere" / "python"))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}.")
    with pytest.raises(accel.UnavailableError, match="needs Clang"):
        compiler.find_clang()
    for name in ("clang-9", "clang-19", "clang-format-20"):
        (tmp_path / name).touch(0o755)
    assert compiler.find_clang() == tmp_path / "clang-19"
