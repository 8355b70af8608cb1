import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsegate.common.errors import InputError
from pulsegate.models.tables import reading
from pulsegate.models.tables.cells import decimal_mark, parse_number
from pulsegate.models.tables.dataset import from_frame, load_dataset
from tests.support.tables import patients, uci_rows

TABLE = patients(60)
CLEAN = TABLE.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()
SAVED_FORMS = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=",", na_rep="?"),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t", na_rep="NA"),
    "aligned": TABLE.to_string(index=False),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": "Heart study, 2024\n\n,,,,,\n" + CLEAN.replace("\n", "\n\n,,,,,\n"),
    "separator line": "sep=;\n" + TABLE.to_csv(index=False, sep=";"),
    "footer": CLEAN + "Total: 60\n",
    "rows that sum up": CLEAN + "Total,7800,2460,,,\nAverage:,130,41,,,ill\n",
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "joined files": "\n".join([HEADER, *LINES[:30], HEADER, *LINES[30:]]),
    "capitals and spaces": CLEAN.upper().replace(",", " , "),
    "row numbers": TABLE.to_csv(),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "units": TABLE.assign(pressure=TABLE.pressure.astype(str) + " mmHg").to_csv(index=False),
    "flags": TABLE.assign(smoker=TABLE.smoker == "yes").to_csv(index=False, na_rep="#DIV/0!"),
}


@pytest.fixture
def load(tmp_path):
    def load_text(text, **options):
        (tmp_path / "table.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_dataset([tmp_path / "table.txt"], **options)

    return load_text


def assert_same(dataset, expected):
    np.testing.assert_array_equal(dataset.features, expected.features)
    np.testing.assert_array_equal(dataset.labels, expected.labels)


def test_a_clean_table(load):
    dataset = load(CLEAN)
    assert dataset.schema.feature_names[3:] == ["smoker", "pain = dull", "pain = none", "pain = sharp"]
    np.testing.assert_array_equal(dataset.features[:, :3], TABLE[["age", "pressure", "shoe"]])
    np.testing.assert_array_equal(dataset.features[:, 3], TABLE.smoker == "yes")
    np.testing.assert_array_equal(dataset.labels, TABLE.outcome == "ill")
    assert dataset.warnings == ()


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_as_people_save_it_reads_like_the_clean_one(form, load, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CELLS", 100)
    assert_same(load(SAVED_FORMS[form]), from_frame(TABLE))


def test_parquet_and_a_workbook_with_a_cover_sheet(tmp_path):
    TABLE.assign(visits=[[1, 2]] * 60).set_axis(np.arange(60) ** 2 % 997).to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        pd.DataFrame({"About": ["a study"]}).to_excel(workbook, sheet_name="Cover")
        TABLE.to_excel(workbook, sheet_name="Data", index=False, startrow=2, startcol=1)
    for name in "a.parquet", "a.xlsx":
        assert_same(load_dataset([tmp_path / name]), from_frame(TABLE))


@pytest.mark.parametrize(("separator", "gap"), [(",", "?"), (" ", "-9"), (";", "")])
def test_uci_files_are_known_by_their_layout(load, separator, gap):
    rows = uci_rows()
    rows.loc[0, [5, 11, 12]] = np.nan
    rows.loc[1, 4] = 0
    text = rows.to_csv(header=False, index=False, sep=separator, na_rep=gap)
    two, three = load(text), load(text, levels=3)
    assert [column.name for column in two.schema.columns][:3] == ["age", "sex", "cp"]
    assert list(np.isnan(two.features).sum(axis=1)[:3]) == [5, 1, 0]
    assert two.warnings == ("Impossible values were treated as missing: 1 in chol.",)
    assert list(two.labels) == list(rows[13] > 0)
    assert list(three.labels) == [(0, 1, 1, 2, 2)[grade] for grade in rows[13]]


def test_limits_by_name_spare_codes_and_z_scores():
    table = patients().assign(
        cholesterol=np.arange(160) % 3, bmi=np.sin(np.arange(160)), sysBP=np.arange(160) % 70 + 99
    )
    table.loc[0, "sysBP"] = 16_020
    assert list(np.isnan(from_frame(table).features[:, -3:]).sum(axis=0)) == [0, 0, 1]


def test_identifiers_are_never_features():
    table = TABLE.assign(
        PatientID=np.arange(60) * 977 % 1009, n=range(60), note=[f"seen {n}" for n in range(60)]
    )
    dataset = from_frame(table)
    assert_same(dataset, from_frame(TABLE))
    assert "PatientID, n, note" in dataset.warnings[0]


def test_several_files_become_groups_whatever_their_column_order(tmp_path):
    paths = [tmp_path / name for name in ("a.csv", "b.csv", "c.csv")]
    TABLE[:20].to_csv(paths[0], index=False)
    TABLE[20:].iloc[:, ::-1].rename(columns=str.upper).to_csv(paths[1], index=False)
    TABLE.drop(columns="shoe").to_csv(paths[2], index=False)
    assert_same(both := load_dataset(paths[:2]), from_frame(TABLE))
    assert list(np.bincount(both.groups)) == [20, 40]
    with pytest.raises(InputError, match="different columns: shoe"):
        load_dataset(paths)


@pytest.mark.parametrize(
    "names", [("Absence", "Presence"), ("no", "yes"), ("low", "medium", "high"), ("2", "10")]
)
def test_the_highest_risk_is_the_last_class(names):
    assert from_frame(TABLE.assign(outcome=np.resize(names[::-1], 60))).class_names == names


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "it is empty"),
        (HEADER, {}, "no rows of data"),
        (CLEAN.replace("dull", "düll").encode("cp1252"), {}, "not UTF-8"),
        (b"PK\x03\x04 cut off", {}, "damaged workbook"),
        (b"PAR1 cut off", {}, "Parquet"),
        (CLEAN.replace("outcome", "later"), {}, "target is unclear.*smoker, pain, later"),
        (CLEAN.replace("smoker", "label"), {}, "could be label, outcome"),
        (CLEAN.replace("healthy", "ill"), {}, "only one class, ill"),
        (CLEAN, {"target": "pulse"}, "no column 'pulse'.*age, pressure"),
        (CLEAN, {"target": "shoe"}, "not a column of classes"),
        (CLEAN, {"levels": 3}, "3 levels need a target graded"),
        (CLEAN + "50,1O5,40,no,dull,ill", {}, "data row 61, pressure is '1O5'"),
        (CLEAN + "50,120,5,40,no,dull,ill", {}, "row 62 has 7 cells, but the header has 6"),
        (CLEAN + "\n".join(LINES * 3) + "\n50,120,5,40,no,dull,ill", {}, "line 242"),
    ],
    ids=range(14),
)
def test_bad_tables_get_a_message_that_names_the_cause(load, text, options, message):
    with pytest.raises(InputError, match=message):
        load(text, **options)


@given(st.integers(-(10**9), 10**9))
def test_numbers_with_thousands_read_back_in_both_customs(hundredths):
    english = f"{hundredths / 100:,.2f}"
    for text in english, english.translate(str.maketrans(",.", ".,")):
        assert parse_number(text, decimal_mark([text], ";")) == hundredths / 100


def test_the_other_cells_settle_an_ambiguous_number():
    assert parse_number("18.393", decimal_mark(["18.393", "62,5"], ";")) == 18393
    assert parse_number("18.393", decimal_mark(["18.393", "62.5"], ";")) == 18.393


@pytest.mark.parametrize("dropped", ["ca", "age", "thal"])
def test_a_uci_table_is_still_one_without_a_dropped_column(tmp_path, dropped):
    uci_rows().to_csv(path := tmp_path / "heart.data", header=False, index=False)
    whole, part = load_dataset([path]), load_dataset([path], drop=[dropped])
    assert part.schema.columns == tuple(column for column in whole.schema.columns if column.name != dropped)
    assert len(part.class_names) == 2 and (part.labels == whole.labels).all()


@pytest.mark.parametrize("dropped", [[], ["ca"], ["oldpeak"]])
def test_the_kaggle_copy_is_turned_round_whatever_is_dropped(data_dir, dropped):
    assert load_dataset([data_dir / "tables/kaggle_heart_303.csv"], drop=dropped).class_names == ("1", "0")


def test_a_slip_in_a_dropped_column_does_not_hide_the_kaggle_copy(data_dir):
    table = pd.read_csv(data_dir / "tables/kaggle_heart_303.csv", dtype=str)
    table.loc[0, "oldpeak"] = "about 2"
    assert from_frame(table, drop=["oldpeak"]).class_names == ("1", "0")
