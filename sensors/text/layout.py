"""Finding the form of a text's rows from a sample of its lines."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, pairwise, starmap

from pulsegate.common.errors import InputError
from pulsegate.common.tabular import cells
from pulsegate.common.tabular.structure import (
    SPACES,
    CellType,
    Row,
    columns_of,
    find_separators,
    holds_names,
    holds_values,
    split_lines,
    type_of,
    usual_width,
)
from pulsegate.sensors.text.names import named_kind

MAX_COLUMNS = 512
COMMENT_MARKS = ("#", "%", "//")
_SAMPLE_LINES = 1200
_SAMPLE_CHARACTERS = 300_000
_LONGEST_SENTENCE, _LONGEST_HEADER_LINE = 400, 20_000
_FIELD = re.compile(rf"({cells.STAMP})|({cells.NUMBER})")
_UNIT_WORD = re.compile(r"\s*([mµμun]?[Vs]|mmHg)\b")
_STAMPED_LEADS_OFF = re.compile(rf"\W*{cells.STAMP}[^\w!]*{cells.LEADS_OFF}\s*")
_SEVERAL_NUMBERS = re.compile(r"[-\d.]++[ :][-\d. :]{1,30}")
_HEXADECIMAL = re.compile(r"(?i)\b0x[\da-f]+\b")
_MOST_HEXADECIMAL_CONSTANTS = 30
"""An ESP32's boot messages hold a few."""
_DIGIT = re.compile(r"\d")
_PADDED = re.compile(r"0[0-9]+")
_QUOTED_COMMA = re.compile(r'"[^",]*\d,[^"]*\d"')
_BEFORE_NAMES = re.compile(r"^[#%/]+\s*(?:(?i:format|columns?|fields)\s*[:=]\s*)?")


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

    def cells_of(self, line: str) -> Row:
        """A line's values or, since names are often written in another way than the values, its names."""
        line, width = line.strip(" ")[:_LONGEST_HEADER_LINE], len(self.types)
        own = next(iter(split_lines([self.as_delimited(line)], self.separator)), [])
        if self.sentence and own:
            return ["0:00" if kind == "clock" else "0" for kind in self.types]
        if holds_values(own, self.types):
            return own
        line = _tidy(_BEFORE_NAMES.sub("", line), quoted=True)
        rows = [
            row for separator in self.separator.strip(" ") + ",\t;" for row in split_lines([line], separator)
        ]
        rows += [re.split(r"\s{2,}", line.strip()), re.split(r"\s+(?![(\[])", line.replace('"', "").strip())]
        rows += [["", *row] for row in rows if self.types[0] == "clock" or self.separator == "\t"]
        # Under the rows' own separator, names may go on past the last column that has values.
        rows[0] = rows[0] if self.separator == SPACES or self.sentence or width == 1 else rows[0][:width]
        fitting = (row[:width] for row in rows if len(row) >= width and not any(row[width:]))
        return next((row for row in fitting if holds_names(row, self.types)), [])


def _tidy(text: str, quoted: bool) -> str:
    """Without the marks that group thousands or wrap cells, and the NULs of a noisy serial line."""
    text = text.replace("\u2212", "-").replace('\n""\n', "\nnan\n")
    for mark in "'\0\u00a0\u202f" + ("" if quoted else '"'):
        text = text.replace(mark, "")
    return text


def find_layout(lines: list[str]) -> Layout:
    sample = _sample(lines)
    if sample:
        quoted = sum(bool(_QUOTED_COMMA.search(line[:2000])) for line in sample) > 3
        tidied = [_tidy(line, quoted) for line in sample if len(line) < csv.field_size_limit()]
        with suppress(csv.Error):  # A quote that is never closed.
            for separator in find_separators(tidied):
                if layout := _delimited(tidied, separator, quoted):
                    return layout
        if len(set(_HEXADECIMAL.findall(" ".join(sample)))) > _MOST_HEXADECIMAL_CONSTANTS:
            raise InputError("its values are hexadecimal. Print them as decimal numbers.")
        if layout := _sentences(sample):
            return layout
    if len(lines) > 2 and cells.LEADS_OFF_CELL.fullmatch(lines[-2].rpartition(">")[2].strip()):
        raise InputError("it shows only that the leads were off. Check the electrodes and record again.")
    raise InputError("it holds no rows of numbers. Save it with one sample a row.")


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


def _delimited(sample: list[str], separator: str, quoted: bool) -> Layout | None:
    """The layout with this separator, if that leaves numbers and times whole."""
    if not any(map(any, rows := split_lines(sample, separator))):
        return None
    if (width := usual_width(rows)) > MAX_COLUMNS:
        raise InputError(f"it has {width} columns, over the limit of {MAX_COLUMNS}. Keep those that matter.")
    columns = columns_of([row for row in rows if len(row) == width], width)
    types = list(map(type_of, columns))
    while types and types[-1] == "empty":
        types.pop()
    if "number" not in types or (separator == ":" and "date" in types):
        return None
    numbers = [column for column, kind in zip(columns, types, strict=False) if kind == "number"]
    neighbours = (
        pair
        for pair, kinds in zip(pairwise(columns), pairwise(types), strict=False)
        if set(kinds) == {"number"}
    )
    if separator == "," and not quoted and any(starmap(_are_halves, neighbours)):
        if width == 2:
            return None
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
    decimal = _decimal_mark(list(filter(cells.NUMBER_CELL.fullmatch, chain(*numbers))))
    return Layout(tuple(types), separator, decimal, quoted)


def _decimal_mark(numbers: list[str]) -> str:
    """The mark before the fraction; the other one of point and comma then groups thousands."""
    mark = max(".,", key=lambda mark: sum(mark in number for number in numbers))
    # Beside 987, and with no 0.987 or 1.2 anywhere, 1.023 is a thousand and twenty-three.
    is_grouping = mark in "".join(numbers) and sum(len(number.lstrip("+-")) < 4 for number in numbers) > 1
    return cells.shown_decimal_mark(numbers) or (cells.other_mark(mark) if is_grouping else mark)


def _are_halves(left: list[str], right: list[str]) -> bool:
    """Whether two columns are halves of a number: a fraction may start with 0, or never end in it."""
    pairs = [(whole, part) for whole, part in zip(left, right, strict=True) if part]
    integers = [(whole, part) for whole, part in pairs if whole.lstrip("+-").isdigit() and part.isdigit()]
    wholes, parts = {whole for whole, _ in integers}, {part for _, part in integers}
    if len(integers) < 0.8 * len(pairs) or any(map(_PADDED.fullmatch, wholes)):
        return False
    never_round = len(parts) > 100 and {part[-1] for part in parts} == set("123456789")
    return "-0" in wholes or sum(bool(_PADDED.fullmatch(part)) for part in parts) > 2 or never_round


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
