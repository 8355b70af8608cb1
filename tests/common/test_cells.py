import pytest

from pulsegate.common.tabular.cells import shown_decimal_mark


@pytest.mark.parametrize(
    ("cells", "mark"),
    [
        (["1,5", "2"], ","),
        (["1,234", "0.5"], "."),
        (["1.234,5"], ","),
        (["1.234.567"], ","),
        (["0,123"], ","),
        (["1 234,5"], ","),
        (["1,234", "1.234", "7", "a,b", "31.01.2024"], None),
    ],
)
def test_only_numbers_that_can_be_read_one_way_count(cells, mark):
    assert shown_decimal_mark(cells) == mark
