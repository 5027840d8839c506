"""Many tables as one, united by column name."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import count
from typing import Any

import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import UNITS_A_DAY
from airflow_provider_barca.formats.arrow.table import Extreme, Incoming
from airflow_provider_barca.formats.faults import InexactError


class MismatchError(BarcaError):
    """A column has types that no one type holds."""

    @property
    def reason(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return (
            f"The tables cannot be read as one: {self.reason}. "
            "Cast it to one type in the upstream step, or annotate the parameter as a list of tables."
        )


class United(Incoming):
    """Tables one after another, each with its dimensions as columns, and with nulls for the columns that it lacks."""

    def __init__(self, members: Sequence[tuple[Incoming, Mapping[str, Any]]], schema: pa.Schema | None = None) -> None:
        self.members = members
        self.schema = unite_schemas([with_constants(t.schema, own) for t, own in members]) if schema is None else schema

    def pieces(self, columns: Sequence[int], *, whole: bool) -> Iterator[pa.Table]:
        wanted = _keys(self.schema)
        for table, constants in self.members:
            own = {key: position for position, key in enumerate(_keys(table.schema))}
            found = sorted((own[wanted[i]], i) for i in columns if wanted[i] in own)
            for piece in table.pieces([position for position, _ in found], whole=whole):
                arrays = {i: column for (_, i), column in zip(found, piece.columns, strict=True)}
                for i in set(columns) - arrays.keys():
                    name = self.schema.field(i).name
                    value = fields.array_of([constants[name]])[0] if name in constants else None
                    arrays[i] = pa.nulls(len(piece)) if value is None else pa.repeat(value, len(piece))
                yield pa.Table.from_arrays([arrays[i] for i in columns], list(map(str, columns))) if columns else piece

    def extremes(self) -> Iterator[Extreme]:
        for table, _ in self.members:
            yield from table.extremes()


def _keys(schema: pa.Schema) -> list[tuple[str, int]]:
    """Each column's name, and how many before it have that name."""
    counters: dict[str, Iterator[int]] = defaultdict(count)
    return [(name, next(counters[name])) for name in schema.names]


def with_constants(schema: pa.Schema, constants: Mapping[str, Any]) -> pa.Schema:
    for name, value in constants.items():
        if name not in schema.names:
            schema = schema.append(pa.field(name, fields.array_of([value]).type))
    return schema


def unite_schemas(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """The columns of all, in order of appearance. pandas keeps an index only if it has names, the same in all."""
    if len(schemas) == 1:
        return schemas[0]
    distinct = [schemas[0]]
    for schema in schemas:
        if not schema.equals(distinct[-1], check_metadata=True):
            distinct.append(schema)
    indexes = {
        tuple((fields.mark(f, "index"), fields.mark(f, "hidden")) for f in s if fields.mark(f, "index"))
        for s in distinct
    }
    keeps_index = len(indexes) == 1 and not any(hidden for _, hidden in indexes.pop())
    by_key: dict[tuple[str, int], list[pa.Field]] = {}
    for schema in distinct:
        for key, field in zip(_keys(schema), schema, strict=True):
            if not fields.mark(field, "hidden"):
                by_key.setdefault(key, []).append(field if keeps_index else fields.unmarked(field, "index"))
    columns = [_unite_column(same, is_everywhere=len(same) == len(distinct)) for same in by_key.values()]
    united = pa.schema(columns)
    labels = [json.loads(fields.mark(schema, "pandas") or "{}").get("labels") for schema in distinct]
    if labels[0] and labels.count(labels[0]) == len(labels):
        united = fields.marked(united, pandas=json.dumps({"labels": labels[0]}))
    from_duckdb = any(fields.mark(schema, "writer") == "duckdb" for schema in distinct)
    return fields.marked(united, writer="duckdb") if from_duckdb else united


def _unite_column(same: list[pa.Field], *, is_everywhere: bool) -> pa.Field:
    typed = [field for field in same if not types.is_null(field.type)]
    dtypes = set(map(_period_or_interval, typed))
    try:
        if len(rivals := sorted(filter(None, dtypes))) > 1:
            raise InexactError(f"{rivals[0]} in one and {rivals[1]} in another")
        field = reduce(_unite, same)
    except InexactError as error:
        raise MismatchError(f"column {same[0].name!r} is {error}") from None
    if fields.is_text(field.type) and None not in dtypes:  # Periods are categoricals, and have united as their labels.
        field = fields.marked(field, pandas=json.dumps({"dtype": dtypes.pop()}))
    if is_everywhere and len(typed) == len(same):
        return field
    is_sparse = "sparse" in (fields.mark(field, "pandas") or "")  # With nulls, sparse integers would become floats.
    return (fields.unmarked(field, "pandas") if is_sparse else field).with_nullable(True)


def _period_or_interval(field: pa.Field) -> str | None:
    """The name of such a pandas dtype. The stored values show neither a period's length nor an interval's open end."""
    described = json.loads(fields.mark(field, "pandas") or "{}")
    if described.get("dtype") == "period":
        return fields.mark(fields.unpack(described["categories"]).field(0), "period")
    if described.get("dtype", "").startswith("period["):  # Periods that have been united before.
        return described["dtype"]
    return f"interval[{described['closed']}]" if described.get("dtype") == "interval" else None


def _unite(left: pa.Field, right: pa.Field) -> pa.Field:
    if left.equals(right, check_metadata=True):
        return left
    if types.is_null(left.type) or types.is_null(right.type):
        return (right if types.is_null(left.type) else left).with_name(left.name).with_nullable(True)
    ours = _plain(left)
    theirs = _plain(right)
    kind = _unite_types(ours.type, theirs.type)
    if kind is None:
        raise InexactError(f"{fields.describe(left)} in one and {fields.describe(right)} in another")
    shared = dict((ours.metadata or {}).items() & (theirs.metadata or {}).items())
    field = pa.field(left.name, kind, left.nullable or right.nullable, dict(sorted(shared.items())))
    wide = [name for side in (left, right) if (name := fields.mark(side, "type")) in fields.WIDE_INTEGERS]
    if wide and (len(wide) == 2 or types.is_integer(ours.type) or types.is_integer(theirs.type)):
        return fields.marked(field, type="HUGEINT")
    return field


def _plain(field: pa.Field) -> pa.Field:
    """Categoricals whose categories differ unite as their values."""
    if types.is_dictionary(field.type) or types.is_run_end_encoded(field.type):
        index = fields.mark(field, "index")
        plain = pa.field(field.name, field.type.value_type)
        return fields.marked(plain, index=index) if index else plain
    return field


def _unite_types(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    def both(matches: Any) -> bool:
        return matches(left) and matches(right)

    if both(lambda kind: types.is_struct(kind) and len(set(kind.names)) == kind.num_fields):
        members = {member.name: member.with_nullable(True) for member in left}
        for member in right:
            members[member.name] = _unite(members.get(member.name, member.with_nullable(True)), member)
        return pa.struct(members.values())
    if both(types.is_map):
        return pa.map_(*map(_unite, fields.children(left), fields.children(right)))
    if both(fields.is_list):
        item = _unite(left.value_field, right.value_field)
        is_fixed = both(types.is_fixed_size_list) and left.list_size == right.list_size
        return pa.list_(item, left.list_size) if is_fixed else pa.large_list(item)
    if left == right:
        return left
    if both(lambda kind: fields.is_text(kind) or fields.extension_name(kind) in ("arrow.uuid", "arrow.json")):
        return pa.large_string()
    if both(fields.is_bytes):
        return pa.large_binary()
    if both(types.is_timestamp) and bool(left.tz) == bool(right.tz):
        finer = max(left.unit, right.unit, key=UNITS_A_DAY.__getitem__)
        return pa.timestamp(finer, left.tz if left.tz == right.tz else "UTC")
    if both(lambda kind: types.is_integer(kind) or types.is_floating(kind)) and not both(types.is_integer):
        return pa.float64()
    if both(lambda kind: types.is_integer(kind) or types.is_decimal(kind)) and not both(types.is_integer):
        sizes = [(k.precision - k.scale, k.scale) if types.is_decimal(k) else (20, 0) for k in (left, right)]
        whole, scale = map(max, *sizes)
        return pa.decimal128(min(whole + scale, 38), scale) if max(whole, scale) <= 38 else None
    if any(map(both, (types.is_integer, types.is_duration, types.is_time, types.is_date))):
        schemas = [pa.schema([("", kind)]) for kind in (left, right)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return None
