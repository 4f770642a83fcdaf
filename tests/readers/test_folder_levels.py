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
    assert "'cats', 'dogs'. Give --class-level 2" in read.warnings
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
    assert read.source.skipped.unreachable == [str(root / "cats/.2.jpg.icloud"), str(root / "dogs")]
