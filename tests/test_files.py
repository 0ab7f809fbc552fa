import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from accel.errors import InputError, InputWarning
from accel.files import cache_folder, claiming, new_folder, refuse_overwriting, replacing, unused_name


def test_a_failed_write_leaves_the_old_content_and_nothing_else(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_write_makes_its_folders(tmp_path):
    path = tmp_path / "new folder" / "result.txt"
    with replacing(path) as scratch:
        scratch.write_text("new")
        assert not path.exists()
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "new")


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="is a folder"), replacing(tmp_path):
        pass


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_known_under_another_name(tmp_path, link):
    (source := tmp_path / "input").write_text("data")
    getattr(tmp_path / "alias", link)(source)
    refuse_overwriting(tmp_path / "other", [source])
    with pytest.raises(InputError, match="is also an input"):
        refuse_overwriting(tmp_path / "alias", [tmp_path / "missing", source])


def test_the_cache_can_be_moved(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_CACHE", str(tmp_path))
    assert cache_folder("things") == tmp_path / "things" and (tmp_path / "things").is_dir()


def write(path, text):
    with replacing(path) as scratch:
        scratch.write_text(text)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o755])
def test_permissions_are_kept_from_the_first_byte(tmp_path, mode):
    (path := tmp_path / "result").write_text("old")
    path.chmod(mode)
    with replacing(path) as scratch:
        assert stat.S_IMODE(scratch.stat().st_mode) == mode
        scratch.write_text("new")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept(tmp_path):
    (path := tmp_path / "result").write_text("old")
    os.chown(path, 1234, 4321)
    write(path, "new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 4321)


@pytest.mark.parametrize("exists", [False, True])
def test_links_stay_and_their_target_is_written(tmp_path, exists):
    (tmp_path / "store").mkdir()
    (tmp_path / "folder").symlink_to("store")
    (tmp_path / "middle").symlink_to("folder/content")
    (link := tmp_path / "latest.png").symlink_to("middle")
    if exists:
        link.write_text("old")
    with replacing(link) as scratch:
        assert scratch.suffix == ".png"
        scratch.write_text("new")
    assert link.is_symlink() and (tmp_path / "store" / "content").read_text() == "new"


def test_a_read_only_file_and_a_circular_link_are_refused(tmp_path):
    (path := tmp_path / "kept").write_text("old")
    path.chmod(0o444)
    (tmp_path / "circle").symlink_to("circle")
    for name, message in (("kept", "read-only"), ("circle", "back to itself")):
        with pytest.raises(InputError, match=message):
            write(tmp_path / name, "new")
    assert path.read_text() == "old"


def test_a_backup_made_of_hard_links_is_kept_and_mentioned(tmp_path):
    (path := tmp_path / "result").write_text("old")
    (tmp_path / "backup").hardlink_to(path)
    with pytest.warns(InputWarning, match="hard links"):
        write(path, "new")
    assert (path.read_text(), (tmp_path / "backup").read_text()) == ("new", "old")


def test_an_output_belongs_to_one_run_under_any_name(tmp_path):
    def claim(path):
        with claiming(path):
            pass

    (link := tmp_path / "link").symlink_to("new/result")
    with ThreadPoolExecutor(1) as other_run:
        with claiming(tmp_path / "new" / "result"), claiming(link):
            other_run.submit(claim, tmp_path / "new" / "another").result()
            with pytest.raises(InputError, match="link: another run is writing it"):
                other_run.submit(claim, link).result()
        other_run.submit(claim, link).result()
    assert list(tmp_path.iterdir()) == [link]


def test_a_new_folder_may_hold_another_output_of_the_run(tmp_path):
    with claiming(tmp_path / "out" / "picture"), new_folder(tmp_path / "out") as scratch:
        (scratch / "first").touch()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["first"]


def test_a_name_that_nobody_chose_replaces_nothing(tmp_path):
    for text in "abc":
        with unused_name(tmp_path / "plot.png") as path:
            write(path, text)
    assert {x.name: x.read_text() for x in tmp_path.iterdir()} == {
        "plot.png": "a",
        "plot-2.png": "b",
        "plot-3.png": "c",
    }
