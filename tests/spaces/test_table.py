import numpy as np
import pytest

from hwnas import HwnasError, Search
from hwnas.proposers import Evolution, Guided, Random
from hwnas.proposers.ppo import PPO
from hwnas.spaces import Table

CLEAN = "Op,Width,accuracy,params_count,accuracy_1epoch,note\n"
CLEAN += "conv,16,0.91,12500,0.5,x\nconv,08,0.85,900,0.4,y\npool,16,0.625,1200000,0.3,z\n"


def table(tmp_path, text, **arguments):
    (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return Table(str(tmp_path / "t.csv"), **arguments)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("accuracy", "ACCURACY"),
        CLEAN.replace(",", " , "),
        "Results, March\n\n" + CLEAN.replace("\n", ",,\n,,,\n"),
        CLEAN.replace("12500", '"12,500"').replace("1200000", '"1,200,000"'),
        CLEAN.replace("0.91", "91%").replace("0.85", "85 %").replace("0.625", "62.5%"),
        ","
        + CLEAN.replace("\nconv,16", "\n0,conv,16").replace("\nc", "\n1,c").replace("\np", "\n2,p"),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    space = table(tmp_path, text)
    assert [(k.name, k.values) for k in space.knobs] == [
        ("Op", ("conv", "pool")),
        ("Width", ("08", "16")),
    ]
    assert [space.costs(leaf) for leaf in space.leaves()] == [
        {"params_count": n} for n in (12500, 900, 1.2e6)
    ]
    assert list(space.known_scores().values()) == [0.91, 0.85, 0.625]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "\nconv,16,0.1,1,0.1,\n", "rows 2 and 6 have the same knobs"),
        (CLEAN.replace("0.85", ""), "row 3: the cell in column 'accuracy' is empty"),
        (CLEAN.replace("pool", ""), "row 4: the cell in column 'Op' is empty"),
        (CLEAN.replace("900", "n/a"), "row 3.*'n/a'"),
        (CLEAN.replace("0.85", "85"), "row 3.*0 to 1"),
        (CLEAN.replace("0.85", "0,85"), "row 3.*no name"),
        (CLEAN.replace("accuracy,", "top1,"), "no header with a column 'accuracy'"),
        (CLEAN.replace("note", "op"), "2 columns named 'op'"),
        (CLEAN.split("\n")[0], "no rows"),
        ("accuracy,a\n0.5,1\n", "no knobs"),
        ('a,accuracy,n\nx,1,"1,200"\n', "decimal or thousands"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "no header"),
    ],
)
def test_bad_files_are_named_by_row(tmp_path, text, cause):
    with pytest.raises(HwnasError, match=cause):
        table(tmp_path, text)


def test_scores_are_never_knobs_or_costs(tmp_path):
    space = table(tmp_path, "a,accuracy_cheap,accuracy,ms\nx,0.1,0.2,3\n")
    assert [knob.name for knob in space.knobs] == ["a"]
    with pytest.raises(HwnasError, match=r"no cost named 'accuracy_cheap'.*: ms"):
        Search(space, limits={"accuracy_cheap": 1})


@pytest.mark.parametrize("proposer", [Random, Evolution, PPO, Guided])
def test_an_incomplete_grid_yields_only_its_rows(table_csv, proposer):
    header, *lines = table_csv.read_text().splitlines()
    kept = np.random.default_rng(0).permutation(lines)[:40]
    space = table(table_csv.parent, "\n".join([header, *kept]))
    search = Search(space, proposer=proposer(), max_proposals=100)
    search.run()
    assert {",".join(t.knobs.values()) for t in search.trials} <= {line[:7] for line in kept}


def test_a_real_table(shared_data):
    space = Table(str(shared_data / "tables" / "nas_bench_macro_cifar10.csv"))
    assert len(space.known_scores()) == 6561
    assert max(space.known_scores().values()) == pytest.approx(0.9313, abs=1e-4)


def test_letter_case_is_a_slip_unless_it_tells_rows_apart(tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("op,n,accuracy\nconv,1,0.1\nConv,2,0.2\nconv,3,0.3\n")
    assert Table(str(path)).knobs[0].values == ("conv",)
    path.write_text("op,accuracy\nb,0.1\nB,0.2\n")
    assert Table(str(path)).knobs[0].values == ("B", "b")
