"""Recordings that hold their samples in lists, rewritten with one sample a row."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat, zip_longest

import msgspec

from pulsegate.common.errors import InputError
from pulsegate.common.tabular.cells import CLOCK_CELL, is_value
from pulsegate.common.tabular.structure import find_separators, split_lines
from pulsegate.sensors.text.layout import MAX_COLUMNS

_SHORTEST_RECORDING = 100
_SHORTEST_PACKET, _LONGEST_PACKET = 4, 2000
_MAX_JSON_DEPTH = 12
_RUN = re.compile(r"[-+\d][-+\d.,;:|eE! \t]{199,}")
_BRACKETED = re.compile(r"\[[-+\d.,eE \n]{7,}\]")
_LIST_CELL = re.compile(r'\[[-+\d.,eE \n]{400,}+\]?|(?<=[";\t])[-+\d][-+\d.,eE ]{400,}+')
_JSON_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"[^"\n]*"\s*:|\s*+\[\s*+\[')
_NAME_BEFORE = re.compile(r"(?:^|\n)([A-Za-z][\w ()]{0,30})[,;:\t= ]+$")
_RATE_KEY = re.compile(r"(?i)sampl\w{0,4}[ _]?(rate|freq)|(^| )(fs|frequency)$")
_PLACEHOLDER = "\x01"


def holds_lists(head: str) -> bool:
    """Whether the text is JSON, or has a few very long lines of numbers, or a list of them in each row."""
    lines = [line for line in head.split("\n") if line.strip() and not line.startswith("#")]
    if _JSON_START.match(head) or _LIST_CELL.search("\n".join(lines[:200])):
        return True
    runs = filter(None, map(_RUN.search, lines)) if len(lines) < 60 else ()
    shortest = _SHORTEST_RECORDING if len(lines) < 30 else MAX_COLUMNS
    packets = [found for found in map(_BRACKETED.search, lines[:200]) if found]
    has_packets = len(packets) > 1 and any(_is_longer(packet[0], 2 * _SHORTEST_PACKET) for packet in packets)
    return has_packets or any(_is_longer(run[0], shortest) for run in runs)


def unpack(text: str) -> list[Iterator[str]]:
    """Each recording's blocks of lines. They are made one at a time, since rows take much memory."""
    return list(map(_in_blocks, _from_json(text) or _from_lists(text)))


def _in_blocks(lines: Iterable[str]) -> Iterator[str]:
    lines = iter(lines)
    while block := list(islice(lines, 100_000)):
        yield "\n".join(block)


def _from_lists(text: str) -> list[Iterable[str]]:
    lists = list(islice(_BRACKETED.finditer(text), MAX_COLUMNS + 1))
    if len(lists) > 8 and not _is_longer(lists[0][0], _LONGEST_PACKET):
        return [_from_packets(text, lists[0].start())]
    with suppress(csv.Error):
        if recordings := _from_cells(text):
            return recordings
    if not (runs := lists or list(islice(_RUN.finditer(text), MAX_COLUMNS + 1))):
        return [text.split("\n")]
    names = ["".join(_NAME_BEFORE.findall(text[max(run.start() - 40, 0) : run.start()])) for run in runs]
    return [_table(text[: runs[0].start()].split("\n")[-100:-1], names, [_values(run[0]) for run in runs])]


def _from_cells(text: str) -> list[Iterable[str]]:
    """A table with a header and a recording in each row. Other cells may give its rate, start and kind."""
    lists = iter(_LIST_CELL.findall(text))
    lines = _LIST_CELL.sub(_PLACEHOLDER, text.replace(_PLACEHOLDER, "?")).split("\n")
    names: list[str] = []
    recordings = []
    for row in split_lines(lines, next(find_separators(lines))):
        held = dict(zip(names, row, strict=False))
        if signals := {name: _values(next(lists)) for name, cell in held.items() if _PLACEHOLDER in cell}:
            recordings.append(_table(_facts(held.items()), list(signals), list(signals.values())))
        elif _PLACEHOLDER in "".join(row):
            return []
        elif any(row) and not recordings and not any(map(is_value, row)):
            names = row
    return recordings


def _facts(pairs: Iterable[tuple[str, object]]) -> list[str]:
    """What is said beside a list, as lines of a header."""
    return [
        f"sample rate {value}"
        if _RATE_KEY.search(key)
        else f"start {value}"
        if CLOCK_CELL.fullmatch(str(value))
        else ""
        for key, value in pairs
    ]


def _table(comments: list[str], names: list[str], columns: Sequence[Iterable[object]]) -> Iterable[str]:
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"it holds more lists of numbers than the limit of {MAX_COLUMNS}. Split it.")
    rows = map("\t".join, zip_longest(*(map(str, column) for column in columns), fillvalue=""))
    return chain((f"# {comment}" for comment in comments), ["\t".join(names)], rows)


def _values(run: str) -> Iterator[str]:
    start = run[:2000]
    comma_is_decimal = any(mark in start for mark in ";\t|") or re.search(r"\d,\d+ +-?\d", start)
    return (value[0] for value in re.finditer(r"[-+\d.,eE!]+" if comma_is_decimal else r"[-+\d.eE!]+", run))


def _is_longer(run: str, count: int) -> bool:
    return next(islice(_values(run), count, None), None) is not None


def _from_packets(text: str, first: int) -> Iterator[str]:
    """Rows such as `1700000000.25,"[3, 5, 9]"`: every sample gets its packet's other cells."""
    yield text[: text.rfind("\n", 0, first) + 1]
    for packet in _BRACKETED.finditer(text):
        before = text[max(packet.start() - 200, 0) : packet.start()].rpartition("\n")[2].rstrip('"')
        yield from (before + value for value in _values(packet[0]))


def _from_json(text: str) -> list[Iterable[str]]:
    """A column for each key that has many numbers or times; a packet's time goes to each of its samples."""
    found: dict[str, list[list[object]]] = {}
    for decode in (msgspec.json.decode, msgspec.json.Decoder().decode_lines):
        with suppress(msgspec.DecodeError, RecursionError):
            for key, values in _leaves(decode(text), "", 0) if re.match(r"\s*[\[{]", text) else ():
                found.setdefault(key, []).append(values)
            break
    if not found:
        return []
    name, packets = max(found.items(), key=lambda item: sum(map(len, item[1])))
    sizes = list(map(len, packets))
    if len(sizes) > 1 and min(sizes) > _LONGEST_PACKET:
        if not name:  # A bare array of arrays.
            return [_table([], [""] * len(packets), packets)]
        shared = {key: parts for key, parts in found.items() if len(parts) != len(packets) and key != name}
        own = [
            {key: [parts[n]] for key, parts in found.items() if key not in shared} for n in range(len(sizes))
        ]
        return [_from_leaves(leaves | shared, [size]) for leaves, size in zip(own, sizes, strict=True)]
    return [_from_leaves(found, sizes)]


def _from_leaves(found: dict[str, list[list[object]]], sizes: list[int]) -> Iterable[str]:
    columns: dict[str, Iterable[object]] = {}
    for key, parts in found.items():
        if len(parts) == len(sizes) > 1 and max(map(len, parts)) == 1:
            columns[key] = chain.from_iterable(map(repeat, chain.from_iterable(parts), sizes))
        elif sum(map(len, parts)) == sum(sizes):
            columns[key] = chain.from_iterable(parts)
    facts = _facts((key, parts[0][0]) for key, parts in found.items() if not re.search(r"(?i)birth|dob", key))
    return _table(facts, list(columns), list(columns.values()))


def _leaves(node: object, key: str, depth: int) -> Iterator[tuple[str, list[object]]]:
    """Numbers, times and lists of numbers, under the last two keys that lead to them."""
    if depth > _MAX_JSON_DEPTH:
        raise InputError(f"its JSON is nested deeper than the limit of {_MAX_JSON_DEPTH}.")
    if isinstance(node, dict):
        for name, child in node.items():
            word = re.sub(r"\W+", "_", name[:40])
            yield from _leaves(child, f"{key.split(' ')[-1]} {word}".strip(), depth + 1)
    elif isinstance(node, list) and node and all(isinstance(item, int | float | None) for item in node):
        if len(node) >= _SHORTEST_PACKET:
            yield key, node
        else:
            yield from ((f"{key} #{index + 1}", [item]) for index, item in enumerate(node))
    elif isinstance(node, list):
        for child in node:
            yield from _leaves(child, key, depth + 1)
    elif isinstance(node, int | float | None) or (isinstance(node, str) and is_value(node)):
        yield key, [node]
