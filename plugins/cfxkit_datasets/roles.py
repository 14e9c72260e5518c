"""Finds the column of each role in a table."""

from collections.abc import Sequence

from cfxkit import ColumnError, InputError, suggest
from cfxkit_datasets.columns import NO_COLUMN, ColumnMap, Schema, named, plain
from cfxkit_datasets.time_columns import Sample, find_time_columns

_AND = " + "


def locate(
    schema: Schema, header: Sequence[str], mapping: ColumnMap, sample: Sample, where: str
) -> dict[str, int]:
    """Each role's position, as `mapping` gives it or as its usual names do.

    A time in several columns has the roles "timestamp", "timestamp 2" and so on.
    """
    positions: dict[str, int] = {}
    times: list[int] = []
    for role, wanted in mapping.items():
        if wanted == NO_COLUMN and role not in schema.required and NO_COLUMN not in header:
            continue
        if role == "timestamp":
            times = [_mapped(schema, role, part, header, where) for part in _parts(wanted, header)]
        else:
            positions[role] = _mapped(schema, role, wanted, header, where)
    for role in schema.names:
        if role in mapping or role == "timestamp":
            continue
        found = [at for at in schema.usual(role, header) if at not in [*positions.values(), *times]]
        if found:
            positions[role] = _only(schema, role, found, header, where)
    _check_required(schema, positions, header, where)
    if "timestamp" in schema.names and "timestamp" not in mapping:
        free = {at: plain(name) for at, name in enumerate(header) if at not in positions.values()}
        times = find_time_columns(header, free, sample, where)
    for number, at in enumerate(times, start=1):
        positions["timestamp" if number == 1 else f"timestamp {number}"] = at
    return positions


def time_roles(roles: Sequence[str]) -> list[str]:
    return [role for role in roles if role.startswith("timestamp")]


def as_mapping(positions: dict[str, int], header: Sequence[str]) -> ColumnMap:
    """The `columns` option that would choose these positions."""
    mapping: dict[str, str | int] = {}
    for role, at in positions.items():
        is_unique = header[at] != "" and header.count(header[at]) == 1
        mapping[role] = header[at] if is_unique else at
    parts = time_roles(list(mapping))
    if len(parts) > 1:
        mapping["timestamp"] = _AND.join([str(mapping.pop(role)) for role in parts])
    return mapping


def _parts(wanted: str | int, header: Sequence[str]) -> list[str | int]:
    if isinstance(wanted, int) or wanted in header or "+" not in wanted:
        return [wanted]
    parts = [part.strip() for part in wanted.split("+")]
    return [int(part) if part.isdecimal() and part not in header else part for part in parts]


def _mapped(schema: Schema, role: str, wanted: str | int, header: Sequence[str], where: str) -> int:
    if isinstance(wanted, int):
        if wanted < len(header):
            return wanted
        advice = "Positions start at 0."
    else:
        found = named(wanted, header)
        if found:
            return _only(schema, role, found, header, where)
        advice = suggest(wanted, filter(None, header))
    raise InputError(f"{schema.option}.{role}: {where} has no column {wanted!r}. {advice}")


def _only(schema: Schema, role: str, found: list[int], header: Sequence[str], where: str) -> int:
    if len(found) > 1:
        choices = " or ".join(f"{header[at]!r} (position {at})" for at in found)
        advice = f"Choose one in {schema.option}." if schema.option else "Rename one."
        raise ColumnError(f"{where}: the {role} could be {choices}.", advice, schema.table, [role])
    return found[0]


def _check_required(schema: Schema, positions: dict[str, int], header: Sequence[str], where: str) -> None:
    missing = [role for role in schema.required if role not in positions]
    if missing:
        example = ", ".join(f'{role} = "..."' for role in missing)
        seen = f"its columns are {', '.join(map(repr, header))}" if any(header) else "it has no header"
        advice = f"Set {schema.option} = {{ {example} }}, with names or with positions from 0."
        raise ColumnError(
            f"{where}: cannot tell which column is the {' and which the '.join(missing)}; {seen}.",
            advice if schema.option else f"Give it a header with {' and '.join(schema.required)}.",
            schema.table,
            missing,
        )
    if len({positions[role] for role in schema.required}) < len(schema.required):
        raise InputError(f"{schema.option}: {' and '.join(schema.required)} must be different columns.")
