import numpy as np
import pytest

from accel import InputError
from accel.host.actions.datasets import read_dataset, subject_name


def listed(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / name, np.zeros((2, 4, 5), np.uint8))
    return [(example.label, example.subject) for example in read_dataset(folder)]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a01_s02_e01_sdepth", "A20_S10_E03"], [("a01", "2"), ("a20", "10")]),
        (["person01_boxing_d1_uncomp", "person15_walking_d3"], [("boxing", "1"), ("walking", "15")]),
        (["PS7A1P2T1", "PS7A3P1T2"], [("a1", "2"), ("a3", "1")]),
        (["jump/person 3 take 1", "Wave/clips2"], [("jump", "3"), ("Wave", None)]),
        (["clap/a01_s01_e01", "kick/a02_s01_e01"], [("clap", "1"), ("kick", "1")]),
        (["one/a01_s01_e01", "two/a01_s02_e01"], [("a01", "1"), ("a01", "2")]),
        (["rgb/x/s1", "rgb/y/s2", "depth/x/s1", "depth/y/s2"], [("x", "1"), ("y", "2")]),
    ],
)
def test_folders(tmp_path, names, expected):
    assert listed(tmp_path, *names) == expected


def test_subjects_have_one_spelling():
    assert {subject_name(text) for text in ("20", " S020", "20,0", "2e+01", "Person 20")} == {"20"}
    assert [subject_name(text) for text in ("Left ", "#N/A", "NaN")] == ["left", "", ""]


def test_labels_stay_as_they_were_typed(tmp_path):
    (tmp_path / "clips.csv").write_text("path,label\na.avi,45 m²\nb.avi,45 m2\n", "utf-8")
    assert [example.label for example in read_dataset(tmp_path / "clips.csv")] == ["45 m²"] * 2


def test_a_clip_without_a_class_is_named(tmp_path):
    with pytest.raises(InputError, match=r"holiday\.npy: its class is unknown"):
        listed(tmp_path, "a01_s01_e01", "holiday")


@pytest.mark.parametrize(
    "text",
    [
        "path,label,subject,depth\nin/é 1.avi,wave,2,d.mat\n",
        "\ufeffMy clips;;\r\n\r\n Subject ;LABEL;Path;Depth;age\r\n;;;;\r\n02; wave ;in\\é 1.avi;d.mat;x\r\n",
        'path\tlabel\tsubject\tdepth\r"in/é 1.avi"\twave\t2.0\td.mat\t\r',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "clips.csv").write_bytes(text.encode())
    (example,) = read_dataset(tmp_path / "clips.csv")
    assert (example.clip.path, example.clip.depth.path) == (tmp_path / "in" / "é 1.avi", tmp_path / "d.mat")
    assert (example.label, example.subject) == ("wave", "2")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,class\na.avi,x", "no header with the columns path and label"),
        (b"path,label\n", "lists no clips"),
        (b"path,label\na.avi,", "line 2: needs both"),
        (b"path,label\na.avi,#REF!", "line 2: its label is a spreadsheet's error"),
        (b"path,label\na,b.avi,x", "line 2: has more cells"),
        (b"path,label\na.avi,Wave\nb.avi,wave", "line 3: 'wave' was written 'Wave'"),
        (b"path,label\na.avi,x\n./a.avi,y", "listed twice"),
        ("path,label\né.avi,x".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, content, message):
    (tmp_path / "clips.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path / "clips.csv")


def divided(folder, *names):
    listed(folder, *names)
    return {example.clip.name: (example.label, example.split) for example in read_dataset(folder)}


@pytest.mark.parametrize("pattern", ["{split}/{label}/a", "{label}/{split}/a", "{split}/{label}/day 1/a"])
@pytest.mark.parametrize(
    "words",
    [("train", "val", "test"), ("Training", "VALIDATION", "Testing"), ("train_set", "valid", "test-set")],
)
def test_folders_for_training_and_testing_are_the_split(tmp_path, pattern, words):
    expected = {
        pattern.format(split=word, label=label): (label, split)
        for word, split in zip(words, ("train", "val", "test"))
        for label in ("boxing", "running")
    }
    assert divided(tmp_path, *expected) == expected


@pytest.mark.parametrize(
    "expected",
    [
        {"train/a": ("train", None), "car/a": ("car", None)},
        {"train/x/a": ("x", None), "train/y/a": ("y", None)},
        {"test/box/a": ("box", "test"), "train/Box/a": ("box", "train")},
        {"train/train/a": ("train", "train"), "train/car/a": ("car", "train"), "test/car/a": ("car", "test")},
        {"train/a01_s01_e01": ("a01", "train"), "test/a02_s02_e01": ("a02", "test")},
    ],
)
def test_classes_and_splits_are_told_apart(tmp_path, expected):
    assert divided(tmp_path, *expected) == expected


def test_a_folder_beside_the_split_is_named(tmp_path):
    with pytest.raises(InputError, match="extra: has clips beside"):
        listed(tmp_path, "train/x/a", "test/x/a", "extra/x/a")


def test_folders_for_subjects_are_not_classes(tmp_path):
    assert listed(tmp_path, "Person1/wave/a", "person2/kick/a") == [("wave", "1"), ("kick", "2")]


def test_a_table_may_give_the_split(tmp_path):
    (path := tmp_path / "clips.csv").write_text("path,label,Split\na.avi,x,Train\nb.avi,x,test\n")
    assert [example.split for example in read_dataset(path)] == ["train", "test"]
    path.write_text(path.read_text() + "c.avi,x,\n")
    with pytest.raises(InputError, match="line 4: its split must be"):
        read_dataset(path)
