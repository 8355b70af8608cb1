"""Finding the form of a text recording's rows from a sample of its lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import named_kind
from pulsegate.recordings.limits import MAX_COLUMNS
from pulsegate.recordings.text import cells

CellType = Literal["number", "clock", "date", "text", "empty"]
SPACES = " "
COMMENT_MARKS = ("#", "%", "//")
_SAMPLE_LINES = 1200
_SAMPLE_CHARACTERS = 300_000
_LONGEST_SENTENCE = 400
_FIELD = re.compile(rf"({cells.STAMP})|({cells.NUMBER})")
_UNIT_WORD = re.compile(r"\s*([mµμun]?[Vs]|mmHg)\b")
_STAMPED_LEADS_OFF = re.compile(rf"\W*{cells.STAMP}[^\w!]*{cells.LEADS_OFF}\s*")
_SEVERAL_NUMBERS = re.compile(r"[-\d.]++[ :][-\d. :]{1,30}")
_HEXADECIMAL = re.compile(r"(?i)\b0x[\da-f]+\b")
_MOST_HEXADECIMAL_CONSTANTS = 30
"""An ESP32's boot messages hold a few."""
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Layout:
    """Rows are cells between separators or, where `sentence` is set, numbers among words."""

    types: tuple[CellType, ...]
    separator: str = "\t"
    decimal: str = "."
    quoted: bool = False
    """Whether quotes protect separators inside cells. Elsewhere a stray quote must not swallow lines."""
    sentence: re.Pattern[str] | None = None
    """Has a group for each column, and a last one for a leads-off mark."""
    labels: tuple[str, ...] = ()

    def as_delimited(self, text: str) -> str:
        """Lines in the form that `separator` and `quoted` describe."""
        if self.sentence is None:
            return _tidy(text, self.quoted)
        return "\n".join(map("\t".join, self.sentence.findall(text)))

    def is_row(self, line: str) -> bool:
        if self.sentence is not None:
            return bool(self.sentence.match(line))
        row = split(line, self.separator, self.quoted)
        if len(row) < len(self.types):
            return False
        values = [cell for cell, kind in zip(row, self.types, strict=False) if kind == "number" and cell]
        clocks = [cell for cell, kind in zip(row, self.types, strict=False) if kind == "clock"]
        return (
            any(cells.NUMBER_CELL.fullmatch(cell) or cells.LEADS_OFF_CELL.fullmatch(cell) for cell in values)
            and all(cells.NUMBER_CELL.fullmatch(cell) or cells.has_no_value(cell) for cell in values)
            and all(map(cells.CLOCK_CELL.fullmatch, clocks))
            and not any(row[len(self.types) :])
        )


def split(line: str, separator: str, quoted: bool = False) -> list[str]:
    line = _tidy(line, quoted)
    if separator == SPACES:
        return line.split()
    row = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if quoted
        else line.split(separator)
    )
    return [cell.strip() for cell in row]


def _tidy(text: str, quoted: bool) -> str:
    """Without the marks that group thousands or wrap cells, and the NULs of a noisy serial line."""
    text = text.replace("\u2212", "-").replace('\n""\n', "\nnan\n")
    for mark in "'\0\u00a0\u202f" + ("" if quoted else '"'):
        text = text.replace(mark, "")
    return text


def find_layout(lines: list[str]) -> Layout:
    sample = _sample(lines)
    if sample:
        for separator in ("\t", ";", "|", ",", None, SPACES, ":"):
            if layout := _delimited(sample, separator):
                return layout
        if len(set(_HEXADECIMAL.findall(" ".join(sample)))) > _MOST_HEXADECIMAL_CONSTANTS:
            raise InputError("its values are hexadecimal. Print them as decimal numbers.")
        if layout := _sentences(sample):
            return layout
    if len(lines) > 2 and cells.LEADS_OFF_CELL.fullmatch(lines[-2].rpartition(">")[2].strip()):
        raise InputError("it shows only that the leads were off. Check the electrodes and record again.")
    raise InputError(
        "it holds no rows of numbers. pulsegate reads WFDB, EDF, and text with one sample a row."
    )


def _sample(lines: list[str]) -> list[str]:
    """Runs of lines that could be rows with values, from all over the text."""
    picked = _spread(lines)
    sample = list(filter(_may_have_values, picked))
    return sample if len(sample) > 0.7 * len(picked) else _spread(list(filter(_may_have_values, lines)))


def _spread(lines: list[str]) -> list[str]:
    size = min(_SAMPLE_LINES, _SAMPLE_CHARACTERS * len(lines) // (sum(map(len, lines)) + 1) + 8)
    stride = max(len(lines) * 8 // size, 8)
    return [line for start in range(0, len(lines), stride) for line in lines[start : start + 8]]


def _may_have_values(line: str) -> bool:
    if not _DIGIT.search(line) or line.lstrip('" ').startswith(COMMENT_MARKS):
        return False
    return not _STAMPED_LEADS_OFF.fullmatch(line[:_LONGEST_SENTENCE])


def _delimited(sample: list[str], separator: str | None) -> Layout | None:
    """The layout with this separator (None: one column), if that leaves numbers and times whole."""
    if separator and sum(separator in line.strip(" ") for line in sample) < 0.5 * len(sample):
        return None
    separator = separator or "\t"
    quoted = (
        separator == "," and sum(bool(re.search(r'"[^",]*\d,[^"]*\d"', line[:2000])) for line in sample) > 3
    )
    rows = [split(line, separator, quoted) for line in sample if len(line) < csv.field_size_limit()]
    if not rows:
        return None
    widths = Counter(map(len, rows))
    width = widths.most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise InputError(f"it has {width} columns, over the limit of {MAX_COLUMNS}. Keep those that matter.")
    if separator == "," and width == 1 and widths[2] > 0.1 * len(rows) and not quoted:
        width = 2
    rows = [row for row in rows if len(row) == width or (separator == "," and width == 2 and len(row) == 1)]
    columns = [[row[index] if index < len(row) else "" for row in rows] for index in range(width)]
    types = [_type_of(column) for column in columns]
    while types and types[-1] == "empty":
        types.pop()
    if "number" not in types or (separator == ":" and "date" in types):
        return None
    if separator == "," and not quoted:
        halves = zip(columns, columns[1:], types, types[1:], strict=False)
        if any(a == b == "number" and cells.is_split_number(left, right) for left, right, a, b in halves):
            if width == 2:
                return _delimited(sample, None)
            raise InputError(
                "its commas both separate columns and mark decimals. Save it with semicolons between them."
            )
    if types[-2:] == ["text", "number"] and any(map(named_kind, set(columns[len(types) - 2][-20:]))):
        return None  # As in `ECG,512`: the word is a label, and other labels may come between.
    for column, kind in zip(columns, types, strict=False):
        has_numbers = len({cell for cell in column if _DIGIT.search(cell)}) > max(8, len(column) // 50)
        has_numbers |= sum(map(bool, map(_SEVERAL_NUMBERS.fullmatch, column))) > 0.5 * len(column)
        if kind == "text" and (has_numbers or separator in (SPACES, ":")):
            return None
    numbers = (
        cell
        for column, kind in zip(columns, types, strict=False)
        if kind == "number"
        for cell in filter(cells.NUMBER_CELL.fullmatch, column)
    )
    return Layout(tuple(types), separator, cells.decimal_mark(list(numbers)), quoted)


def _type_of(column: list[str]) -> CellType:
    filled = [cell for cell in column if not cells.has_no_value(cell)]
    patterns: list[tuple[CellType, re.Pattern[str]]] = [
        ("date", cells.DATE_CELL),
        ("number", cells.NUMBER_CELL),
        ("clock", cells.CLOCK_CELL),
    ]
    for kind, pattern in patterns:
        matches = sum(bool(pattern.fullmatch(cell)) for cell in filled)
        # In a sparse column the header may outnumber the values.
        if matches and matches >= 0.6 * (len(filled) - 2):
            return kind
    return "text" if len(filled) > 2 else "empty"


def _sentences(sample: list[str]) -> Layout | None:
    """The layout of lines such as `12:00:01.5 -> red=81, ir=95`, of which a few forms may take turns."""
    forms: dict[tuple[str, ...], list[list[str]]] = {}
    for line in sample:
        if len(line) <= _LONGEST_SENTENCE:
            parts = _FIELD.split(line.strip())
            words = [re.sub(r"\s+", " ", part) for part in parts[::3]]
            if re.search(r"[^\W\d]{2}", "".join(words[:-1])):
                words[-1] = unit[0] if (unit := _UNIT_WORD.match(words[-1])) else ""
            marks = ["clock" if clock else "number" for clock in parts[1::3]]
            if "number" in marks:
                forms.setdefault((*words, *marks), []).append(parts[2::3])
    common = sorted(
        (form for form in forms if len(forms[form]) >= max(0.08 * len(sample), 3)), key=len, reverse=True
    )
    if not common or sum(len(forms[form]) for form in common) < 0.5 * len(sample):
        return None

    stamped = all(form[len(form) // 2 + 1] == "clock" for form in common)
    prefix = rf"{_literal(common[0][0])}({cells.STAMP})" if stamped else ""
    types: list[CellType] = ["clock"] * stamped
    labels = [""] * stamped
    patterns = []
    for form in common:
        pattern, form_types, form_labels = _sentence(form, forms[form], skip=int(stamped))
        patterns.append(pattern)
        types += form_types
        labels += form_labels
    if "number" not in types:
        return None
    no_value = rf"[^\w\n!]*+({cells.LEADS_OFF})"
    sentence = re.compile(rf"^[ \t]*+{prefix}(?:{'|'.join(patterns)}|{no_value})[^\w\n]*+$", re.MULTILINE)
    return Layout(tuple(types), sentence=sentence, labels=tuple(labels))


def _sentence(
    form: tuple[str, ...], rows: list[list[str]], skip: int
) -> tuple[str, list[CellType], list[str]]:
    """The pattern of one form of line, with the type and the label of each value in it."""
    words, marks = form[: len(form) // 2 + 1], form[len(form) // 2 + 1 :]
    pattern, before = "", ""
    types: list[CellType] = []
    labels = []
    for index in range(skip, len(marks)):
        pattern += _literal(words[index])
        before += (
            _UNIT_WORD.sub("", words[index], count=1)
            if types and _UNIT_WORD.match(words[index])
            else words[index]
        )
        values = {row[index] for row in rows}
        if marks[index] == "number" and words[index][-1:].isalpha() and len(values) == 1:
            pattern += re.escape(rows[0][index])  # Part of a name, as in AD8232.
            before += rows[0][index]
            continue
        clock = marks[index] == "clock"
        pattern += f"({cells.STAMP})" if clock else rf"({cells.NUMBER}|!|nan|inf|ovf)"
        types.append("clock" if clock else "number")
        label = " ".join(re.findall(r"[\w()+]*\w[\w()+]*", before))
        labels.append(
            f"{label} ({unit[1]})".lstrip() if (unit := _UNIT_WORD.match(words[index + 1])) else label
        )
        before = ""
    labelled = re.search(r"[^\W\d]{2}", "".join(words[:-1]))
    return pattern + _literal(words[-1]) + (r"[^\d\n]*+" if labelled else ""), types, labels


def _literal(text: str) -> str:
    """Blanks alone must be there, since they keep two numbers apart; beside other text they are optional."""
    return r"[ \t]++" if text == " " else r"[ \t]*+".join(map(re.escape, text.split(" ")))
