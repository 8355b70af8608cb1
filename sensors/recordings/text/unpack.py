"""Recordings that hold their samples in lists, rewritten with one sample a row."""

import re
from collections.abc import Iterator
from itertools import zip_longest

import msgspec

from pulsegate.common.errors import InputError
from pulsegate.sensors.recordings.limits import MAX_COLUMNS
from pulsegate.sensors.recordings.text import cells
from pulsegate.sensors.recordings.text.layout import split

_SHORTEST_RECORDING = 100
_SHORTEST_PACKET = 4
_MAX_JSON_DEPTH = 12
_RUN = re.compile(r"[-+\d][-+\d.,;:|eE! \t\n]{199,}")
_BRACKETED = re.compile(r"\[[-+\d.,eE \n]{7,}\]")
_RATE_KEY = re.compile(r"(?i)sampl\w*?(rate|freq)|^(fs|frequency|rate)$")


def holds_lists(head: str) -> bool:
    """Whether the text is JSON, or has a few very long lines of numbers, or a list of them in each row."""
    if re.match(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*\[', head):
        return True
    lines = [line for line in head[:200_000].split("\n") if line.strip()]
    long_lines = sum(
        len(line) > 2 * _SHORTEST_RECORDING and _is_whole_recording(line, len(lines)) for line in lines[:60]
    )
    packets = [found[0] for line in lines[:200] if (found := _BRACKETED.search(line))]
    return (
        bool(long_lines)
        or any(len(_values(packet)) > 2 * _SHORTEST_PACKET for packet in packets[:3])
        or bool(re.search(r'"\[[-+\d.,eE \n]{400}', head[:200_000]))
    )


def _is_whole_recording(line: str, line_count: int) -> bool:
    run = _RUN.search(line)
    shortest = _SHORTEST_RECORDING if line_count < 30 else MAX_COLUMNS
    return (
        run is not None and line_count < 60 + len(line) // 1000 and len(_values(run[0][:20_000])) > shortest
    )


def unpack(text: str) -> str:
    if text.lstrip()[:1] in "[{" and (table := _from_json(text)):
        return table
    lists = list(_BRACKETED.finditer(text))
    if lists and len(_values(lists[0][0][:20_000])) <= MAX_COLUMNS and len(lists) > 8:
        return _from_packets(text, lists)
    runs = lists or list(_RUN.finditer(text.replace("\n", "\r")))
    if not runs:
        return text
    if len(runs) > MAX_COLUMNS:
        raise InputError(f"it holds {len(runs)} lists of numbers, over the limit of {MAX_COLUMNS}. Split it.")
    above = text[: runs[0].start()]
    names = [
        "".join(
            re.findall(
                r"(?:^|\n)([A-Za-z][\w ()]{0,30})[,;:\t= ]+\[?$", text[max(run.start() - 40, 0) : run.start()]
            )
        )
        for run in runs
    ]
    columns = [_values(run[0]) for run in runs]
    rows = columns[0] if len(runs) == 1 else map("\t".join, zip_longest(*columns, fillvalue=""))
    return "\n".join([*_comments(above), "\t".join(names), *rows, ""])


def _values(run: str) -> list[str]:
    run = run.strip("[] \n")
    start = run[:2000]
    comma_is_decimal = any(mark in start for mark in ";\t|") or re.search(r"\d,\d+ +-?\d", start)
    for mark in ";:|" + ("" if comma_is_decimal else ","):
        run = run.replace(mark, " ")
    return run.split()


def _comments(above: str) -> list[str]:
    """The lines before the first list. Where the list is a cell of a table, so may the rate be."""
    lines = above.split("\n")[-100:]
    if len(lines) > 1:
        named = zip(split(lines[-2][:2000], ",", True), split(lines[-1][:2000], ",", True), strict=False)
        lines[:0] = [f"sample rate {cell}" for name, cell in named if _RATE_KEY.search(name)]
    return [f"# {line}" for line in lines[:-1]]


def _from_packets(text: str, lists: list[re.Match[str]]) -> str:
    """Rows such as `1700000000.25,"[3, 5, 9]"`: every sample gets its packet's other cells."""
    rows = [text[: text.rfind("\n", 0, lists[0].start()) + 1]]
    for packet in lists:
        nearby = text[max(packet.start() - 200, 0) : packet.start()]
        before = nearby.rpartition("\n")[2].rstrip('"')
        rows += [f"{before}{value}\n" for value in _values(packet[0])]
    return "".join(rows)


def _from_json(text: str) -> str | None:
    """A column for each key that has many numbers or times; a packet's time goes to each of its samples."""
    try:
        try:
            documents = [msgspec.json.decode(text)]
        except msgspec.DecodeError:
            documents = msgspec.json.Decoder().decode_lines(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    found: dict[str, list[list[object]]] = {}
    for key, values in _leaves(documents, "", 0):
        found.setdefault(key, []).append(values)
    if not found:
        return None
    packets = max(found.values(), key=lambda parts: sum(map(len, parts)))
    sizes = [len(packet) for packet in packets]
    columns = {}
    for key, parts in found.items():
        if len(parts) == len(packets) and max(map(len, parts)) == 1 and len(parts) > 1:
            columns[key] = [part[0] for part, size in zip(parts, sizes, strict=True) for _ in range(size)]
        elif sum(map(len, parts)) == sum(sizes):
            columns[key] = [value for part in parts for value in part]
    rates = [
        f"# sample rate {parts[0][0]}" for key, parts in found.items() if _RATE_KEY.search(key.split(" ")[-1])
    ]
    rows = ("\t".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    return "\n".join([*rates, "\t".join(columns), *rows, ""])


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
    elif isinstance(node, int | float | None) or (isinstance(node, str) and cells.CLOCK_CELL.fullmatch(node)):
        yield key, [node]
