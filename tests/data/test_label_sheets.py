from pathlib import Path

import pytest

from hwnas import HwnasError
from hwnas.data.layouts.label_sheets import NoLabelsError, labelled_files

COUNT = 60
FILES = [f"{number}.wav" for number in range(COUNT)]


def read(header, cells, others=(), copies=1):
    root, skipped, columns = Path("data").absolute(), {}, {}
    root.mkdir(exist_ok=True)
    for file in FILES:
        (root / file).touch()
    rows = [f"{file},{cells(number)}" for number, file in enumerate(FILES * copies)]
    (root / "labels.csv").write_text("\n".join([header, *rows]))
    files = labelled_files(
        root, [root / name for name in ("labels.csv", *others)], skipped, columns
    )
    return {label: len(paths) for label, paths in files["train"].items()}, skipped, columns


def pet(number):
    return ("cat", "dog")[number % 2]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("slice_file_name,fsID,start,fold,classID,class", lambda n: f"{n // 4},{n / 7},1,{n % 2},{pet(n)}"),
        ("filename,fold,target,category,esc10,take", lambda n: f"1,{n % 2},{pet(n)},True,A"),
        ("file,species,subject_id", lambda n: f"{pet(n)},{n // 10}"),
        ("file,xmin,ymin,xmax,ymax,class", lambda n: f"1,2,30,40,{pet(n)}"),
        ("file,cat,dog,patient", lambda n: f"{1 - n % 2}.0,{n % 2}.0,{n // 10}"),
        ("file,cat,dog", lambda n: f"{n % 2 == 0},{n % 2 == 1}"),
    ],
)  # fmt: skip
def test_the_names_of_classes_are_found_among_other_columns(header, cells):
    assert read(header, cells)[0] == {"cat": 30, "dog": 30}


def test_missing_labels_are_no_classes_and_a_number_has_one_spelling():
    labels = ["1", "1.0", "2.0", "None", "NA", "nan"]
    assert read("file,label", lambda n: labels[n % 6])[0] == {"1": 20, "2.0": 10, "None": 10}


def joined(header, row, as_in_0_5=False):
    """The numbers of each split's files, by class."""
    read("file,label", pet)
    Path("data/labels.csv").write_text("\n".join([header, *map(row, range(COUNT))]))
    files = labelled_files(Path("data"), [Path("data/labels.csv")], {}, {}, as_in_0_5)
    return {
        split: {label: {int(Path(path).stem) for path in paths} for label, paths in own.items()}
        for split, own in files.items()
    }


@pytest.mark.parametrize("titles", ["Unnamed: 0,id", "row,key", "id,image_id", "image_no,file"])
def test_row_numbers_are_not_taken_for_files(titles):
    files = joined(f"{titles},label", lambda n: f"{COUNT - 1 - n},{n},{pet(n)}")
    assert files["train"]["cat"] == {*range(0, COUNT, 2)}


def test_two_columns_that_could_name_the_files_must_agree():
    assert joined("a,b,label", lambda n: f"{n},{n},{pet(n)}")["train"]["cat"] >= {0, 2}
    with pytest.raises(HwnasError, match="a, b could each name the files"):
        joined("a,b,label", lambda n: f"{COUNT - 1 - n},{n},{pet(n)}")


def test_a_column_of_splits_may_have_any_title():
    def row(number):
        return f"{number}.wav,{pet(number)},{'Training' if number > 1 else 'holdout'}"

    assert joined("file,label,Usage", row)["test"] == {"cat": {0}, "dog": {1}}
    assert [*joined("file,label,Usage", row, as_in_0_5=True)] == ["train"]


def test_other_columns_are_passed_on_and_a_few_decimals_are_classes():
    classes, _, columns = read("file,label,speaker", lambda n: f"{n % 2}.5,p{n // 10}")
    assert classes == {"0.5": 30, "1.5": 30}
    assert columns[str(Path("data/25.wav").absolute())]["speaker"] == "p2"


@pytest.mark.parametrize(
    ("header", "cells", "copies", "message"),
    [
        ("file,value", lambda n: n / 7, 1, "regression"),
        ("file,label", lambda n: f"{n % 12}.5", 1, "regression"),
        ("file,weight", lambda n: 100 + n, 1, "regression"),
        ("path,sentence", lambda n: f"Sentence number {n}", 1, "no classes"),
        ("file,class,xmin,ymin,xmax,ymax", lambda n: f"{pet(n)},{n},2,300,40", 2, "object detection"),
        ("file,x,y,w,h", lambda n: f"1,{n % 3},30,40", 1, "object detection"),
        ("path,sentence,age,gender", lambda n: f"Word {n},teens,male", 1, "Name that column 'label'"),
        ("file,target,category", lambda n: f"{n % 3},{pet(n)}", 1, "Name that column 'label'"),
    ],
)  # fmt: skip
def test_a_sheet_of_something_else_is_called_that(header, cells, copies, message):
    with pytest.raises(HwnasError, match=message):
        read(header, cells, copies=copies)


def test_a_row_with_a_point_that_is_repeated_exactly_is_still_a_label():
    assert read("file,label,x,y", lambda n: f"{pet(n)},{n % COUNT},3", copies=2)[0] == {
        "cat": 30,
        "dog": 30,
    }


def test_predictions_are_never_labels():
    header = "file,label,confidence,sure"
    with pytest.raises(NoLabelsError, match="delete its columns confidence and sure"):
        read(header, lambda n: "bird,0.9,True")
    Path("data/labels.csv").rename("data/answers.csv")
    classes, skipped, _ = read("file,label", pet, ["answers.csv"])
    assert classes == {"cat": 30, "dog": 30}
    assert "hwnas predict" in skipped[str(Path("data/answers.csv").absolute())]
