from typer.testing import CliRunner

from pulsegate.cli import build_app
from tests.support.printing import A4_TEXT_WIDTH_PX, printed_page, right_edge_px
from tests.support.tables import patients


def test_every_column_of_the_scores_is_printed(tmp_path):
    patients(60).to_csv(tmp_path / "table.csv", index=False)
    arguments = ["evaluate", tmp_path / "table.csv", "--model", "bso-anfis", "--folds", 2]
    CliRunner().invoke(build_app(), list(map(str, [*arguments, "--report", tmp_path / "r.html"])))
    with printed_page() as page:
        page.goto((tmp_path / "r.html").as_uri())
        assert right_edge_px(page) <= A4_TEXT_WIDTH_PX
