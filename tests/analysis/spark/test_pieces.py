import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulsegate.analysis.spark.pieces import cut
from pulsegate.common.errors import InputError
from pulsegate.models.tables.cells import category_key
from pulsegate.models.tables.reading import read_batches
from tests.support.tables import patients

TABLE = patients(500).assign(patient_id=[f"{row:04}" for row in range(500)])
PLAIN = TABLE.to_csv(index=False)
FORMS = {
    "plain": PLAIN,
    "excel": "\ufeffWard 4\r\n\r\n" + TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
    "spaces": TABLE.to_csv(index=False, sep=" ", na_rep="?"),
    "joined": PLAIN + "\n,,,,,,\n" + PLAIN.rstrip(),
    "old mac": PLAIN.replace("\n", "\r"),
    "notes": TABLE.assign(notes='said "no"\nthen, 1,2,3\n').to_csv(index=False),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    for name, text in FORMS.items():
        (folder / name).write_bytes(text.encode())
    return folder


def cells(path, pieces):
    batches = [batch for piece in pieces for batch in read_batches(path, piece)]
    return pd.concat(batches).map(category_key, na_action="ignore").fillna("").to_numpy().tolist()


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=4)
@given(piece_bytes=st.integers(1500, 9000), minding_quotes=st.booleans())
def test_the_pieces_hold_the_whole_table_wherever_they_are_cut(folder, form, piece_bytes, minding_quotes):
    pieces = cut(folder / form, piece_bytes, minding_quotes=minding_quotes or form == "notes")
    assert len(pieces) > 1 or form == "old mac"
    assert cells(folder / form, pieces) == cells(folder / form, [None])


def test_a_cut_inside_a_quoted_cell_fails_and_says_so(folder):
    inside = FORMS["notes"].index("then", 20_000)
    with pytest.raises(InputError, match="EOF inside string"):
        cells(folder / "notes", [range(inside)])


def test_an_extra_cell_in_a_pieces_first_row_shifts_no_column(tmp_path):
    (tmp_path / "table.csv").write_text(PLAIN + "1,50,120,40,no,dull,ill,0500\n")
    with pytest.raises(InputError, match="Expected 7 fields"):
        cells(tmp_path / "table.csv", [range(len(PLAIN), len(PLAIN) + 100)])


def test_parquet_is_cut_between_row_groups(tmp_path):
    TABLE.to_parquet(tmp_path / "table.parquet", row_group_size=70)
    pieces = cut(tmp_path / "table.parquet", 1)
    assert len(pieces) == 8
    assert cells(tmp_path / "table.parquet", pieces) == cells(tmp_path / "table.parquet", [None])
