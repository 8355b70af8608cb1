"""Recordings that hold their samples in lists, rewritten with one sample a row."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat, zip_longest

import msgspec

from pulsegate.common.errors import InputError
from pulsegate.recordings.limits import MAX_COLUMNS
from pulsegate.recordings.text import cells
from pulsegate.recordings.text.layout import split

_SHORTEST_RECORDING = 100
_SHORTEST_PACKET = 4
_LONGEST_PACKET = 2000
_MAX_JSON_DEPTH = 12
_ROWS_IN_BLOCK = 100_000
_RUN = re.compile(r"[-+\d][-+\d.,;:|eE! \t]{199,}")
_BRACKETED = re.compile(r"\[[-+\d.,eE \n]{7,}\]")
_JSON_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"[^"\n]*"\s*:|\s*+\[\s*+\[')
_LIST_CELL_START = re.compile(r'"\[[-+\d.,eE \n]{400}')
_NAME_BEFORE = re.compile(r"(?:^|\n)([A-Za-z][\w ()]{0,30})[,;:\t= ]+$")
_RATE_KEY = re.compile(r"(?i)sampl\w{0,4} ?(rate|freq)|(^| )(fs|frequency)$")


def holds_lists(head: str) -> bool:
    """Whether the text is JSON, or has a few very long lines of numbers, or a list of them in each row."""
    head = head[:200_000]
    if _JSON_START.match(head) or _LIST_CELL_START.search(head):
        return True
    lines = [line for line in head.split("\n") if line.strip()]
    runs = filter(None, map(_RUN.search, lines)) if len(lines) < 60 else ()
    shortest = _SHORTEST_RECORDING if len(lines) < 30 else MAX_COLUMNS
    packets = filter(None, map(_BRACKETED.search, lines[:200]))
    return any(_is_longer(run[0], shortest) for run in runs) or any(
        _is_longer(packet[0], 2 * _SHORTEST_PACKET) for packet in packets
    )


def unpack(text: str) -> Iterator[str]:
    """Blocks of whole lines, made one at a time, since the rows take far more memory than the lists."""
    lines = iter(_from_json(text) or _from_lists(text))
    while block := list(islice(lines, _ROWS_IN_BLOCK)):
        yield "\n".join(block)


def _from_lists(text: str) -> Iterable[str]:
    lists = list(islice(_BRACKETED.finditer(text), MAX_COLUMNS + 1))
    if len(lists) > 8 and not _is_longer(lists[0][0], _LONGEST_PACKET):
        return _from_packets(text, lists[0].start())
    runs = lists or list(islice(_RUN.finditer(text), MAX_COLUMNS + 1))
    if not runs:
        return text.split("\n")
    names = ["".join(_NAME_BEFORE.findall(text[max(run.start() - 40, 0) : run.start()])) for run in runs]
    return _table(_comments(text[: runs[0].start()]), names, [_values(run[0]) for run in runs])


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


def _comments(above: str) -> list[str]:
    """The lines before the first list. Where the list is a cell of a table, so may the rate be."""
    *lines, cells_before = above.split("\n")[-100:]
    names = split(lines[-1][:2000], ",", True) if lines else []
    named = zip(names, split(cells_before[:2000], ",", True), strict=False)
    return [f"sample rate {cell}" for name, cell in named if _RATE_KEY.search(name)] + lines


def _from_packets(text: str, first: int) -> Iterator[str]:
    """Rows such as `1700000000.25,"[3, 5, 9]"`: every sample gets its packet's other cells."""
    yield text[: text.rfind("\n", 0, first) + 1]
    for packet in _BRACKETED.finditer(text):
        before = text[max(packet.start() - 200, 0) : packet.start()].rpartition("\n")[2].rstrip('"')
        yield from (before + value for value in _values(packet[0]))


def _from_json(text: str) -> Iterable[str] | None:
    """A column for each key that has many numbers or times; a packet's time goes to each of its samples."""
    if not re.match(r"\s*[\[{]", text):
        return None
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
    rates = [f"sample rate {parts[0][0]}" for key, parts in found.items() if _RATE_KEY.search(key)]
    name, packets = max(found.items(), key=lambda item: sum(map(len, item[1])))
    sizes = [len(packet) for packet in packets]
    if len(sizes) > 1 and min(sizes) > _LONGEST_PACKET:
        return _table(rates, [name] * len(packets), packets)  # Separate recordings.
    columns: dict[str, Iterable[object]] = {}
    for key, parts in found.items():
        if len(parts) == len(packets) > 1 and max(map(len, parts)) == 1:
            columns[key] = chain.from_iterable(map(repeat, chain.from_iterable(parts), sizes))
        elif sum(map(len, parts)) == sum(sizes):
            columns[key] = chain.from_iterable(parts)
    return _table(rates, list(columns), list(columns.values()))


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
    elif isinstance(node, int | float | None) or (
        isinstance(node, str) and (cells.CLOCK_CELL.fullmatch(node) or cells.NUMBER_CELL.fullmatch(node))
    ):
        yield key, [node]
