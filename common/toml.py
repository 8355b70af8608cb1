"""Reads a TOML file into settings. An error names the key, and suggests what was meant."""

import difflib
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import inspect

from pulsegate.common.errors import InputError

T = TypeVar("T")

MAX_FILE_BYTES = 2**20
MAX_KEY_PARTS = 16
MAX_TABLES = 30_000
"""Counted by dots, brackets and braces. The parser takes about a kilobyte for each."""
_TEXT_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+(?:"{3,5})?|"(?:[^"\\\n]|\\.)*+"?'
    r"|'''(?:[^']|'(?!''))*+(?:'{3,5})?|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
_TYPE_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text in quotes",
    "bool": "true or false",
    "object": "a table",
    "array": "a list",
}


def read_toml(path: Path, settings_type: type[T]) -> T:
    """A relative path inside means systemd's credential of that name, or else lies beside the file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than 1 MiB, so it is no settings file")
        _check_nesting(text := content.decode("utf-8-sig"), path)
        table = tomllib.loads(text)
        return msgspec.convert(table, settings_type, dec_hook=lambda _, text: _resolve(text, path.parent))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8") from error
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {_explain(str(error), settings_type)}") from error
    except (ValueError, RecursionError) as error:
        hint = '. Write text in "straight quotes", and true or false' * str(error).startswith("Invalid value")
        raise InputError(f"{path} is not valid TOML: {error}{hint}") from error


def _check_nesting(text: str, path: Path) -> None:
    """The parser's memory grows with the square of a dotted key's length, so this comes before it."""
    bare = _TEXT_OR_COMMENT.sub("", text)
    if any(key.count(".") >= MAX_KEY_PARTS for key in re.findall(r"[^=,\n]+", bare)):
        raise InputError(f"{path} has a key of more than {MAX_KEY_PARTS} dotted parts, which no setting has")
    if sum(map(bare.count, ".[{")) > MAX_TABLES:
        raise InputError(
            f"{path} has more than {MAX_TABLES} tables, lists and dotted keys, so it is no settings file"
        )


def _resolve(text: object, folder: Path) -> Path:
    if not isinstance(text, str) or not text or "\0" in text:
        raise ValueError("Expected a path in quotes")
    path = Path(os.path.expanduser(text))  # noqa: PTH111  Path's own raises for an unknown user.
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    if credentials and (credentials / path).is_file():
        return credentials / path
    return folder.absolute() / path


def _explain(message: str, settings_type: type) -> str:
    problem, _, location = message.partition(" - at `$")
    where = location.strip(".`")
    choices: dict[str, list[object]] = defaultdict(list)
    for key, values in _keys(inspect.type_info(settings_type), ""):
        choices[key] += values
    pattern = re.sub(r"\[.*?\]", "", where)

    if found := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return f"unknown key '{_join(where, found[1])}'. {_suggest_key(found[1], pattern, list(choices))}"
    if found := re.fullmatch(r"Object missing required field `(.*)`", problem):
        options = choices[_join(pattern, found[1])]
        return f"'{_join(where, found[1])}' is missing. {_suggest_value('', options) or 'Add it'}"
    if found := re.fullmatch(r"Invalid (?:enum )?value (.*)", problem, re.DOTALL):
        return f"'{where}' cannot be {found[1]}. {_suggest_value(found[1], choices[pattern])}"
    problem = re.sub(r"`([a-z| ]+)`", lambda types: _in_words(types[1]), problem)
    advice = _suggest_value("", choices[pattern])
    return (f"'{where}': {problem}" if where else problem) + (f". {advice}" if advice else "")


def _keys(kind: inspect.Type, key: str) -> Iterator[tuple[str, Iterable[object]]]:
    """Every dotted key that may appear, with its values where they are a fixed few."""
    match kind:
        case inspect.StructType():
            if kind.tag_field:
                yield _join(key, kind.tag_field), [kind.tag]
            for field in kind.fields:
                yield _join(key, field.encode_name), []
                yield from _keys(field.type, _join(key, field.encode_name))
        case inspect.UnionType():
            for member in kind.types:
                yield from _keys(member, key)
        case inspect.CollectionType():
            yield from _keys(kind.item_type, key)
        case inspect.DictType():
            yield from _keys(kind.value_type, key)
        case inspect.Metadata():
            yield from _keys(kind.type, key)
        case inspect.LiteralType():
            yield key, kind.values


def _suggest_key(name: str, table: str, keys: list[str]) -> str:
    siblings = [key.rpartition(".")[2] for key in keys if key and key.rpartition(".")[0] == table]
    if name in siblings:
        return "It does not go with the type that this table names"
    if homes := [key.rpartition(".")[0] for key in keys if key.rpartition(".")[2] == name]:
        return "It belongs " + " or ".join(f"under [{home}]" if home else "at the top" for home in homes)
    if close := difflib.get_close_matches(name.lower(), siblings, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"The keys here are: {', '.join(siblings)}"


def _suggest_value(given: str, options: list[object]) -> str:
    texts = list(dict.fromkeys(map(repr, options)))
    if len(texts) > 1 and (close := difflib.get_close_matches(given.lower(), texts, n=1, cutoff=0.8)):
        return f"Did you mean {close[0]}? The choices are {', '.join(texts)}"
    return f"Use {' or '.join(texts)}" if texts else ""


def _in_words(types: str) -> str:
    return " or ".join(_TYPE_WORDS.get(name, name) for name in types.split(" | ") if name != "null")


def _join(table: str, name: str) -> str:
    return f"{table}.{name}" if table else name
