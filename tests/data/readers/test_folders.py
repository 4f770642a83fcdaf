import json

import pandas as pd
import pytest


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def labels_of(rows):
    return [label for _, label in rows]


def test_inner_folders_are_named_and_can_be_chosen(read, tmp_path):
    root = make(tmp_path, "2023/cats/1.jpg", "2023/dogs/1.jpg", "2024/cats/1.jpg", "2024/1.jpg")
    assert labels_of(read.paths(root)) == ["2023", "2023", "2024", "2024"]
    assert "'cats', 'dogs'. Give `class_level=2" in read.warnings
    assert labels_of(read.paths(root, class_level=2)) == ["cats", "dogs", "cats"]
    assert read.source.skipped.counts == {"in no class folder": 1}
    read.paths(root, class_level=1)
    assert not read.warnings
    with pytest.raises(ValueError, match="down to level 2"):
        read.paths(root, class_level=3)


def test_the_insides_of_a_photo_library_are_not_classes(read, tmp_path):
    library = "Photos Library.photoslibrary"
    root = make(tmp_path, f"{library}/originals/A/1.jpg", "cats/1.jpg", "dogs/1.jpg")
    for path in (root / library, root / library / "originals"):
        with pytest.raises(ValueError, match=r"photo library.*Export"):
            read.paths(path)
    assert labels_of(read.paths(root)) == ["cats", "dogs"]
    assert read.source.skipped.counts == {"a photo library": 1}


def test_pictures_that_are_not_on_this_disk_are_told_from_clutter(read, tmp_path):
    root = make(tmp_path, "cats/1.jpg", "cats/.2.jpg.icloud", "cats/.DS_Store")
    (root / "dogs").symlink_to(root / "unplugged")
    read.paths(root)
    assert [each.own_id for each in read.source.skipped.unread] == [
        str(root / "cats/2.jpg"),
        str(root / "dogs"),
    ]


def test_a_folder_is_read_for_its_commonest_kind_of_file(read, tmp_path):
    root = make(tmp_path, "dog/1.wav", "dog/cover.jpg", "rain/1.MP3")
    assert labels_of(read.paths(root)) == ["dog", "rain"]
    assert (read.source.kind, read.source.skipped.counts) == ("sounds", {"not a sound": 1})
    assert "1 pictures and 2 sounds" in read.warnings
    assert read.paths(root / "dog/1.wav", label="a") == [(root / "dog/1.wav", "a")]


def test_metadata_labels_the_files_that_it_lists(read, tmp_path):
    root = make(tmp_path, "1.png", "more/2.png", "3.png")
    records = [{"file_name": "./1.png", "label": "disc"}, {"file_name": "more/2.png", "label": 7}]
    (root / "metadata.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert read.paths(root) == [(root / "1.png", "disc"), (root / "more/2.png", "7")]
    assert read.source.skipped.counts == {"no label in the metadata": 1}
    assert labels_of(read.paths(root, label="a")) == ["a"] * 3


def test_metadata_without_a_label_column_is_asked_about_unless_there_are_subfolders(read, tmp_path):
    root = make(tmp_path, "cats/1.png")
    (root / "cats/metadata.csv").write_text("file_name,caption,age\n1.png,a cat asleep,2.5\n")
    assert labels_of(read.paths(root)) == ["cats"]
    with pytest.raises(ValueError, match=r"metadata\.csv is the label.*label_columns"):
        read.paths(root / "cats")
    assert labels_of(read.paths(root, label_columns="age", task="numbers")) == [(2.5,)]


@pytest.mark.parametrize(
    "cell",
    [
        "1.jpg",
        "/data/upload/3/1.jpg",
        "/data/local-files/?d=my%20shots/1.jpg",
        "/home/ann/my shots/1.jpg",
        "C:\\my shots\\1.jpg",
        "s3://bucket/my%20shots/1.jpg?key=2",
    ],
)
def test_the_files_of_a_table_may_be_in_another_folder(read, tmp_path, cell):
    folder = make(tmp_path / "my shots", "1.jpg")
    content = f"image,label\n{cell},a\n"
    with pytest.raises(ValueError, match="there is no"):
        read(content)
    assert read(content, media_folder=folder) == [(folder / "1.jpg", "a")]


def test_a_missing_file_is_not_replaced_by_its_namesake(read, tmp_path):
    folder = make(tmp_path / "dogs", "1.jpg")
    found = read("image,label\n/old/dogs/1.jpg,a\n/old/cats/1.jpg,b\n", media_folder=folder)
    assert [path.exists() for path, _ in found] == [True, False]


@pytest.mark.parametrize("as_struct", [True, False])
@pytest.mark.parametrize(("kind", "start"), [("images", b"\x89PNG\r\n\x1a\n"), ("sounds", b"fLaC")])
def test_parquet_may_hold_the_files_themselves(read, kind, start, as_struct):
    files = [start + bytes([at]) for at in range(2)]
    cells = [{"bytes": data, "path": None} for data in files] if as_struct else files
    table = pd.DataFrame({"file": cells, "uuid": [b"\x01\x02", b"\x03\x04"], "label": ["a", "b"]})
    assert read(table.to_parquet(), "t.parquet") == list(zip(files, "ab", strict=True))
    assert (read.source.kind, read.ids[1][-11:]) == (kind, "t.parquet:2")
