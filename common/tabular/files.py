"""Text files and the sheets of workbooks, as text."""

import codecs
import warnings
import zipfile
from pathlib import Path
from typing import IO

from pulsegate.common.errors import InputError

XLSX_MAGIC = b"PK\x03\x04"
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
SAMPLE_ROWS = 200
MOST_UNPACKED_BYTES = 2**30


def open_text(path: Path, errors: str = "strict") -> IO[str]:
    with path.open("rb") as file:
        is_utf16 = file.read(2) in UTF16_MARKS
    return path.open(encoding="utf-16" if is_utf16 else "utf-8-sig", errors=errors)


def read_sheets(path: Path) -> list[tuple[int, str]]:
    """How many cells each sheet's first rows fill, which tells data from a cover; and its text, with tabs."""
    import pandas as pd

    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise InputError(f"it unpacks to over {MOST_UNPACKED_BYTES >> 30} GiB. Save it as CSV.")
            book = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except InputError:
        raise
    except Exception as error:  # openpyxl raises anything on a damaged file.
        raise InputError("it is an archive, or a damaged workbook. Unpack it, or save it as xlsx.") from error
    sheets = (sheet[(sheet != "").any(axis=1)] for sheet in book.values())
    return [
        (int((sheet[:SAMPLE_ROWS] != "").to_numpy().sum()), sheet.to_csv(sep="\t", header=False, index=False))
        for sheet in sheets
    ]
