"""The base of every section of a TOML file."""

import msgspec


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Refuses unknown keys, so that a misspelt one never falls back to a default."""
