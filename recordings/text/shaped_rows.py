"""Rows read shape by shape, which is faster than pandas, and by far where they have words or times."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.tabular import cells
from pulsegate.common.tabular.structure import SPACES
from pulsegate.recordings.rows import Rows
from pulsegate.recordings.text.clocks import Clock
from pulsegate.recordings.text.shapes import Shape, Span, shapes_in
from pulsegate.sensors.text.layout import Layout

_FEWEST_LINES_A_SHAPE = 100
_MOST_EXACT_CHARACTERS = 15


class _NotPlainError(Exception):
    pass


def shaped_rows(
    text: str, layout: Layout, clocks: Mapping[int, Clock], wanted: Collection[int], used: Collection[int]
) -> Rows | None:
    """None unless each wanted cell is a plain number, a time or without a value."""
    if any(layout.types[index] not in ("number", "clock") for index in wanted):
        return None
    shapes = shapes_in(text)
    count = sum(len(shape.line_numbers) for shape in shapes)
    if count < _FEWEST_LINES_A_SHAPE * len(shapes):
        return None
    columns = {index: np.full(count, np.nan) for index in sorted(wanted)}
    leads_off, filled = np.zeros((2, count), bool)
    try:
        for shape in shapes:
            for index, span in enumerate(_spans(shape, layout)):
                if index in used and (cell := shape.example[slice(*span)].strip()):
                    filled[shape.line_numbers] = True
                    if cells.LEADS_OFF_CELL.fullmatch(cell):
                        leads_off[shape.line_numbers] = True
                    elif index in wanted and not cells.has_no_value(cell):
                        columns[index][shape.line_numbers] = _values(shape, span, layout, clocks.get(index))
    except _NotPlainError:
        return None
    return Rows(columns, leads_off).where(filled)


def _spans(shape: Shape, layout: Layout) -> list[Span]:
    """Where the cells lie, without the blanks before them."""
    line = shape.example
    if layout.sentence:
        found = layout.sentence.match(line)
        spans = [found.span(group + 1) for group in range(layout.sentence.groups)] if found else []
        # The digits of a name, as in `ch1`, decide whether a line counts.
        in_names = (
            digit.span()
            for digit in re.finditer(r"\d", line)
            if not any(start <= digit.start() < stop for start, stop in spans)
        )
        if found and all(map(shape.is_fixed, in_names)):
            return spans
        if layout.sentence.search(shape.text):
            raise _NotPlainError
        return []
    if layout.quoted or layout.as_delimited(line) != line:
        raise _NotPlainError
    separator = re.escape(layout.separator)
    cell = r"([^ \t]+)" if layout.separator == SPACES else rf"(?<![^{separator}]) *+([^{separator}]*)"
    return [found.span(1) for found in re.finditer(cell, line)]


def _values(shape: Shape, span: Span, layout: Layout, clock: Clock | None) -> Floats:
    values = clock.read_shape(shape, span) if clock else _numbers(shape, span, layout.decimal)
    if values is None:
        raise _NotPlainError
    return values


def _numbers(shape: Shape, span: Span, decimal: str) -> Floats | None:
    number = re.compile(rf"([-+]?)([0-9]+(?:[{decimal}][0-9]+)?) *").fullmatch(shape.example, *span)
    if not number or len(number[2]) > _MOST_EXACT_CHARACTERS:
        return None
    return shape.numbers(number.span(2)) * (-1 if number[1] == "-" else 1)
