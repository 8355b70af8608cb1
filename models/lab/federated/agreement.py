"""The columns and classes of a run, from what each site says of its table."""

from collections import Counter
from collections.abc import Iterator, Mapping
from statistics import mode

import numpy as np
from msgspec.structs import replace

from pulsegate.common.errors import InputError
from pulsegate.models.lab.federated.messages import Description, Sums
from pulsegate.models.lab.federated.scaling import statistics_of
from pulsegate.models.lab.federated.sites import Sites
from pulsegate.models.tables.cells import category_key, listed, name_key
from pulsegate.models.tables.schema import Column, Schema
from pulsegate.models.tables.target import risk_order

OTHER_UNIT_RATIO = 2.0


def agree(descriptions: Mapping[str, Description], sites: Sites) -> tuple[Schema, tuple[str, ...]]:
    """Take what most sites have, and leave out each site that lacks it or codes it otherwise."""
    names = {site: frozenset(_columns(description)) for site, description in descriptions.items()}
    votes = Counter(names.values())
    wanted = max(votes, key=lambda held: (votes[held], sum(held <= own for own in names.values()), len(held)))
    peers = [description for site, description in descriptions.items() if wanted <= names[site]]
    target = mode(name_key(peer.schema.target) for peer in peers)
    peers = [peer for peer in peers if name_key(peer.schema.target) == target]
    merged = (_merged(key, peers) for key in _columns(peers[0]) if key in wanted)
    schema = Schema(tuple(filter(None, merged)), peers[0].schema.target)
    if not schema.columns:
        raise InputError("no column has enough values at any site. Use fuller tables")
    usual_classes = mode(peer.classes for peer in peers)

    for site, description in descriptions.items():
        if problem := _problem(description, schema, usual_classes):
            sites.leave_out(site, problem)
        elif extra := [c.name for key, c in _columns(description).items() if key not in wanted]:
            sites.warn(f"Only some sites have these columns of {site}, which are not used: {listed(extra)}.")
    sites.require_enough()
    classes = {_key(name): name for site in sites.present for name in descriptions[site].classes}
    if len(classes) == len(usual_classes):
        return schema, usual_classes
    return schema, tuple(classes[key] for key in sorted(classes, key=risk_order))


def unit_warnings(sums: Mapping[str, Sums], schema: Schema) -> Iterator[str]:
    """A measurement that lies well above zero at two sites, at very different sizes, has two units."""
    statistics = [statistics_of(own) for own in sums.values()]
    means = np.array([np.where(s.mean > 2 * s.deviation, s.mean, np.nan) for s in statistics])
    for name, by_site in zip(schema.feature_names, means.T, strict=True):
        known = {site: mean for site, mean in zip(sums, by_site, strict=True) if mean > 1}
        if known and max(known.values()) > OTHER_UNIT_RATIO * min(known.values()):
            found = listed(f"{mean:.4g} at {site}" for site, mean in known.items())
            yield f"The sites may measure {name} in different units. Its mean is {found}."


def _columns(description: Description) -> dict[str, Column]:
    return {name_key(column.name): column for column in description.schema.columns}


def _holds(column: Column) -> str:
    if column.coded:
        return f"the codes {listed(column.categories)}"
    return "words" if column.categories else "numbers"


def _merged(key: str, peers: list[Description]) -> Column | None:
    views = [column for peer in peers if (column := _columns(peer)[key]).name not in peer.blank]
    if not views:
        return None
    usual = mode(map(_holds, views))
    views = [column for column in views if _holds(column) == usual]
    if views[0].coded:
        return views[0]
    return replace(
        views[0],
        categories=tuple(sorted({category for column in views for category in column.categories})),
        flag=any(column.flag for column in views),
        unit=next((column.unit for column in views if column.unit), ""),
        possible=mode(column.possible for column in views),
    )


def _problem(description: Description, schema: Schema, usual_classes: tuple[str, ...]) -> str | None:
    own = _columns(description)
    if lacking := [column.name for column in schema.columns if name_key(column.name) not in own]:
        return f"it has other columns, and lacks {listed(lacking)}"
    for column in schema.columns:
        theirs = own[name_key(column.name)]
        if theirs.name not in description.blank and _holds(theirs) != _holds(column):
            return f"its {theirs.name} holds {_holds(theirs)}, and the others' holds {_holds(column)}"
    if name_key(description.schema.target) != name_key(schema.target):
        return f"its target is {description.schema.target}, and the others' is {schema.target}"
    if not set(map(_key, description.classes)) & set(map(_key, usual_classes)):
        return f"its classes are {listed(description.classes)}, and the others' are {listed(usual_classes)}"
    return None


def _key(class_name: str) -> str:
    return category_key(class_name) or ""
