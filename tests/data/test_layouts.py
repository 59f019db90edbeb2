"""Folders as people have them read like a clean one, or get a message that says why not."""

import shutil
import sys
import wave
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hwnas import HwnasError
from hwnas.data import ImageFolder
from tests.data.scenes import fill, put, scene

FILES = [(f"{number:03}.png", "cat" if number < 4 else "dog") for number in range(8)]


def contents(path):
    source = ImageFolder(str(path)).read()
    splits = (split for split in (source.train, source.validation, source.test) if split)
    return source.class_names, [(s.labels.tolist(), s.images().tobytes()) for s in splits]


def refusal_of(path):
    with pytest.raises(HwnasError) as caught:
        _ = ImageFolder(str(path)).dataset
    return str(caught.value)


@pytest.fixture
def clean():
    fill("clean", ["cat", "dog"])
    return contents("clean")


@pytest.fixture
def clean_splits():
    fill("clean/train", ["cat", "dog"])
    fill("clean/test", ["cat", "dog"], 1, first=8)
    return contents("clean")


@pytest.mark.parametrize("spell", [str, lambda name: name.replace("/", "\\")], ids=["/", "\\"])
def test_a_zip(clean_splits, spell):
    with zipfile.ZipFile("Photos.ZIP", "w") as archive:
        for path in Path("clean").rglob("*.png"):
            archive.writestr(spell(path.as_posix()), path.read_bytes())
            archive.writestr(f"__MACOSX/{path.parent}/._{path.name}", "x")
    assert contents("Photos.ZIP") == clean_splits


def test_zips_that_cannot_be_read(clean, monkeypatch):
    Path("cut.zip").write_bytes(Path(shutil.make_archive("all", "zip", "clean")).read_bytes()[:900])
    assert "cut.zip is not a readable zip" in refusal_of("cut.zip")
    shutil.make_archive("one", "zip", "clean/cat")
    assert refusal_of("one.zip").startswith("one.zip has no readable images in class folders")
    monkeypatch.setattr(zipfile.ZipFile, "extract", None)
    monkeypatch.setattr("hwnas.data.layouts.folders.MAX_ZIP_BYTES", 1000)
    assert "The limit for a zip" in refusal_of("all.zip")


def test_a_zip_leaves_nothing_behind(clean, tmp_path, monkeypatch):
    with zipfile.ZipFile(shutil.make_archive("all", "zip", "clean"), "a") as archive:
        archive.writestr("../outside.txt", "x")
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    assert contents("all.zip") == clean
    assert not list(temporary.iterdir())


def test_doubled_folders(clean_splits):
    for split in ("train", "test"):
        shutil.copytree(f"clean/{split}", f"intel/seg_{split}/seg_{split}")
    put("intel/seg_pred/seg_pred/1.png", scene(99))
    assert contents("intel") == clean_splits
    assert "seg_pred: outside train, val and test" in "".join(ImageFolder("intel").dataset.notes)


def flat(folder="flat"):
    for number, (name, _) in enumerate(FILES):
        put(f"{folder}/{name}", scene(number))


def rows(pattern):
    return "".join(
        pattern.format(name=name, stem=name[:3], label=label, row=row, cat=int(label == "cat"), dog=int(label == "dog")) + "\n"
        for row, (name, label) in enumerate(FILES)
    )  # fmt: skip


SHEETS = {
    "plain": "file,label\n" + rows("{name},{label}"),
    "no header": rows("{name},{label}"),
    "a title and no header": "My photos\n\n" + rows("{label}\t{name}"),
    "from Excel": "\ufeffPets, March;;\r\n;;\r\nImage;Weight;Class\r\n" + rows("{name};1,5;{label}\r\n;;\r"),
    "a title with a comma": "Labels, by Anna\nfile,width,label\n" + rows("{name},32,{label}"),
    "from pandas": ",id,species\n" + rows("{row},{stem},{label}"),
    "other paths": "path,label\n" + rows('"C:\\Pets, old\\{stem}.PNG", {label}'),
    "one-hot": "filename, cat, dog\n" + rows("{name}, {cat}, {dog}"),
    "letter case": "file,label\n" + rows("{name},{label}").replace("dog", "Dog", 1),
    "a file that is gone": "id,label\n777,cat\n" + rows("{stem},{label}"),
}  # fmt: skip


@pytest.mark.parametrize("name", SHEETS)
def test_a_flat_folder_with_a_sheet_of_labels(clean, name):
    flat()
    Path("flat/Labels.CSV").write_bytes(SHEETS[name].encode())
    assert contents("flat") == contents("flat/Labels.CSV") == clean


def test_a_sheet_gives_splits_by_a_column_or_by_its_name(clean_splits):
    for folder in ("one/images", "two/train"):
        flat(folder)
    for folder in ("one/images", "two/test"):
        put(f"{folder}/8.png", scene(8))
        put(f"{folder}/9.png", scene(9))
    lines = "file,label,split\n" + rows("{name},{label},Train") + "8.png,cat,test\n9.png,dog,test"
    Path("one/all.csv").write_text(lines)
    Path("two/train.csv").write_text(SHEETS["plain"])
    Path("two/test.csv").write_text("file,label\n8.png,cat\n9.png,dog")
    Path("two/sample_submission.csv").write_text("file,label\n8.png,dog\n9.png,dog")
    assert contents("one") == contents("two") == clean_splits


def test_rows_without_files_and_files_without_rows_are_listed():
    flat()
    put("flat/extra.png", scene(50))
    Path("flat/labels.csv").write_text(SHEETS["plain"] + "gone.png,cat\n")
    assert ImageFolder("flat").read().skipped == {
        "labels.csv, row 10": "names no file that is there",
        "extra.png": "no label in the CSV file",
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (("file,colour,kind\n" + rows("{name},red,{label}")).encode(), "which of colour, kind holds"),
        (("file,label\n" + rows("x{name},{label}")).encode(), "no column that names the files"),
        (("file,label,split\n" + rows("{name},{label},1")).encode(), "must be train, val or test"),
        (rows("{name}").encode(), "no row with a file's name and its label"),
        (SHEETS["plain"].encode("utf-16"), "not UTF-8"),
    ],
    ids=["two labels", "other files", "bad split", "no labels", "UTF-16"],
)  # fmt: skip
def test_sheets_that_cannot_work(content, cause):
    flat()
    Path("flat/labels.csv").write_bytes(content)
    assert cause in refusal_of("flat")


def test_a_sheet_beside_class_folders_does_not_displace_them(clean):
    Path("clean/labels.csv").write_text("file,label\n" + rows("{name},other"))
    assert contents("clean") == clean
    assert "name it as the path" in ImageFolder("clean").read().skipped["labels.csv"]


def turned(suffix, **options):
    """Stored on their sides, with a tag that says so."""
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = [scene(number, (48, 32)) for number in range(6)]
    for number, image in enumerate(upright):
        stored = image.transpose(Image.Transpose.ROTATE_90)
        put(f"photos/{'ab'[number // 3]}/{number}.{suffix}", stored, exif=exif.tobytes(), **options)
    return np.stack(upright).astype(int)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_rotated_tiff(compression):
    upright = turned("tif", compression=compression)
    np.testing.assert_array_equal(ImageFolder("photos").read().train.images(), upright)


@pytest.fixture
def heic():
    from_pillow = pytest.importorskip("pillow_heif").from_pillow
    upright = turned("png")
    for path in [*Path("photos").rglob("*.png")]:
        with Image.open(path) as image:
            exif = image.info["exif"]
            from_pillow(Image.fromarray(np.asarray(image))).save(path.with_suffix(".HEIC"), exif=exif, quality=95, chroma=444)  # fmt: skip
        path.unlink()
    return upright


def test_heic_from_a_phone(heic):
    assert np.abs(ImageFolder("photos").read().train.images() - heic).mean() < 3


def test_heic_without_its_extra_names_the_install_command(heic, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "pip install '.[heic]'" in refusal_of("photos")
    fill("photos")
    assert "pip install '.[heic]'" in "".join(ImageFolder("photos").dataset.notes)


@pytest.mark.parametrize("others", [["bus", "car"], ["bus/day", "bus/night", "car/day"]])
def test_a_class_named_train_with_subfolders(others):
    fill("vehicles", [*others, "train/steam", "train/diesel"])
    names, [(labels, _)] = contents("vehicles")
    assert (names, labels.count(2)) == (("bus", "car", "train"), 8)


def test_a_long_list_of_skipped_files_is_summarized():
    fill("photos")
    for number in range(300):
        Path(f"photos/a/{number:03}.xml").write_text("<box/>")
    Path("photos/readme.txt").touch()
    assert ImageFolder("photos").dataset.notes[1:4] == (
        "Skipped 301:",
        "  a/000.xml, a/001.xml and 298 more: not an image",
        "  readme.txt: not in a class folder",
    )


@pytest.mark.parametrize("folders", [["a", "b"], ["train/a", "test/a"], ["."]], ids=str)
def test_sounds_and_recordings_are_named_for_what_they_are(folders):
    for kind, folder in ((kind, folder) for kind in ("words", "moves") for folder in folders):
        Path(kind, folder).mkdir(parents=True)
    for folder in folders:
        for number in range(6 // len(folders)):
            with wave.open(f"words/{folder}/{number}.WAV", "wb") as file:
                file.setparams((1, 2, 8000, 0, "NONE", ""))
                file.writeframes(bytes(800))
            Path(f"moves/{folder}/walk{number}.csv").write_text("time,x,y\n0,0.1,0.2\n20,0.2,0.1\n")
    assert "words holds sounds (6 WAV files), not pictures" in refusal_of("words")
    assert "moves holds tables or sensor recordings (6 CSV files)" in refusal_of("moves")
