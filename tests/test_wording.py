from hwnas.support.wording import counted


def test_only_one_is_singular():
    assert [counted(count, "audit") for count in (0, 1, 2, 1001)] == [
        "0 audits",
        "1 audit",
        "2 audits",
        "1,001 audits",
    ]
    assert [counted(count, "try", "tries") for count in (1, 3)] == ["1 try", "3 tries"]
