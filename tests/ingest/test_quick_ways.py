"""Each quick way gives the table, or the refusal, that the careful way gives."""

# ruff: noqa: SIM905
import json
import random
import struct

import pytest

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import TableType
from airflow_provider_barca.ingest import delimited, json_rows, read_delivered
from airflow_provider_barca.ingest.records import Records

ODD_NUMBERS = (
    "-0 -0.0 007 00.5 +1 .5 5. 1.2.3 1..2 0x1F 1e5 1E5 1e-05 1.5e-07 1e999 1e-999 1e20 1.50 NaN Infinity -Infinity "
    "999999999999999 1000000000000000 999999999999999.99 1234567890123456.5 9007199254740992 9007199254740993 "
    "9223372036854775807 -9223372036854775808 18446744073709551617 0.10000000000000001 0.10000000000000002 "
    "0.12345678901234567 0.123456789012345678 12.3456789012345678 1.2345678901234567e-30 1.2345678901234567891e+30"
).split()
ODD_FIELDS = [
    *ODD_NUMBERS,
    *'|NA| NA|tRue|1| 1|1 |\t|"1"|" 1"| "a" |""|"|5" nail|"a"b|"a" "b"|"a\n|2024-02-30|0000-01-01|,|\n|\n\n'.split("|"),
]
ODD_VALUES = [
    *ODD_NUMBERS,
    *r'null true 1 "a" [] {} [null] [[]] [1,] {"new":1} {"k":1,"k":2} {"k":null,"k":1} {"\u006b":1} nul'.split(),
    *r'"\ud800" "\udc00" "\ud83d\ude00" "\ud83d\u0041" "\u0000" "\x" "\u12" "\/" "'.split(),
    *['"\t"', '"a: 0.123456789012345678901"', '"1, 1.2345678.123456789"', "\n1", "1 2", "", "\u00a01"],
]
ODD_LINES = ["", " ", "{}", "null", "{} null {}", "{},{}", "{}{}", "[{}]", "{", "}", '{"a":null,"a":null}', '{"A":1}']


def any_float(chance):
    narrow = struct.unpack("f", struct.pack("f", chance.random()))[0]  # These often lie between two shortest texts.
    return chance.choice([chance.random(), chance.gauss(0, 1e4), round(chance.random(), 2), narrow, 1e-5 * narrow])


def some_csv(chance):
    delimiter, faults, padding = chance.choice(",;\t|"), chance.choice([0, 0.003, 0.02]), chance.choice([0, 0, 0.2])

    def text():
        value = "".join(chance.choices(f'ab é  {delimiter}\n"', k=chance.randint(0, 6)))
        is_quoted = {*value} & {delimiter, "\n", '"'} or chance.random() < 0.2
        return '"' + value.replace('"', '""') + '"' if is_quoted else value

    makers = [
        text,
        text,
        lambda: str(chance.randint(-999, 10**9)),
        lambda: repr(any_float(chance)),
        lambda: f'"{chance.random():.2f}"',
        lambda: chance.choice(["true", "False", "TRUE", ""]),
        lambda: f"2024-0{chance.randint(1, 9)}-28",
        lambda: f"2024-01-01T0{chance.randint(1, 9)}:30:00Z",
    ]

    def field(make):
        before, after = (
            chance.choice([" ", "   ", " \t".strip(delimiter)]) * (chance.random() < padding) for _ in "ab"
        )
        return before + (chance.choice(ODD_FIELDS) if chance.random() < faults else make()) + after

    columns = chance.sample(makers, chance.randint(1, 4))
    rows = [delimiter.join(map(field, columns)) for _ in range(60)]
    options = chance.choice([{}, {}, {"ragged_rows": "pad"}, {"null_values": ["1", "a"]}, {"skip_footer": 2}])
    return "\n".join([delimiter.join("abcd"[: len(columns)]), *rows, ""]), {"delimiter": delimiter, **options}


def some_json_lines(chance):
    faults, comma = chance.choice([0, 0.003, 0.02]), chance.choice([",", ", "])

    def maker(depth):
        scalars = [
            lambda: str(chance.randint(-9, 10 ** chance.choice([3, 3, 15]))),
            lambda: repr(any_float(chance)),
            lambda: chance.choice([f"{any_float(chance):.17g}", "3"]),
            lambda: json.dumps("".join(chance.choices('a1é😀"\\\n:{', k=4)), ensure_ascii=chance.random() < 0.5),
            lambda: chance.choice(["true", "false"]),
            lambda: "null",
        ]
        if depth > 2 or chance.random() < 0.7:
            make = chance.choice(scalars)
        elif chance.random() < 0.5:
            make = objects("kl", depth + 1)
        else:
            make = lists(maker(depth + 1))
        return lambda: (
            chance.choice(ODD_VALUES) if chance.random() < faults else chance.choice([make(), make(), "null"])
        )

    def lists(make):
        return lambda: f"[{comma.join(make() for _ in range(chance.randint(0, 3)))}]"

    def objects(keys, depth):
        makers = [(key, maker(depth)) for key in keys]
        members = lambda: chance.sample(makers, chance.randint(len(keys) - 1, len(keys)))  # noqa: E731
        return lambda: "{" + comma.join(f'"{key}":{make()}' for key, make in members()) + "}"

    row = objects("abc", 0)
    return "".join((chance.choice(ODD_LINES) if chance.random() < faults else row()) + "\n" for _ in range(60)), {}


def outcome(file, options):
    try:
        table = read_delivered([file], TableType.ARROW, options)
    except BarcaError as error:
        return str(error)
    table.validate(full=True)
    return table.schema, repr(table.to_pydict())  # which tells -0.0 from 0.0


def counting(function, results):
    return lambda *arguments: results.append(function(*arguments)) or results[-1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "write"), [("a.csv", some_csv), ("a.jsonl", some_json_lines)])
def test_quick_equals_careful(deliver, small_blocks, monkeypatch, name, write, seed):
    for module in (delimited, json_rows):
        monkeypatch.setattr(module, "in_parallel", map)  # Of two faults in a file, threads may find either first.
    chance, quick_tables = random.Random(seed), []
    monkeypatch.setattr(Records, "parse_typed", counting(Records.parse_typed, quick_tables))
    monkeypatch.setattr(json_rows, "parse_plain", counting(json_rows.parse_plain, quick_tables))
    for _ in range(25):
        content, options = write(chance)
        quick = outcome(file := deliver(content, name), options)
        with monkeypatch.context() as careful:
            careful.setattr(Records, "parse_typed", lambda *_: None)
            careful.setattr(Records, "_are_paired", lambda *_: False)
            careful.setattr(json_rows, "parse_plain", lambda *_: None)
            assert quick == outcome(file, options), content
    assert sum(table is not None for table in quick_tables) > 25


@pytest.mark.parametrize("usual", ["12", "0.30000000000000004", "true", '"a"', "null", "[1.5]", '{"k":1}'])
def test_one_odd_json_value_far_down(deliver, small_blocks, monkeypatch, usual):
    rows = f'{{"a":{usual}}}\n' * 20
    odd_rows = [*(f'{{"a":{value}}}' for value in ODD_VALUES), *ODD_LINES]
    files = [deliver(f"{rows}{odd}\n{rows}", f"{number}.jsonl") for number, odd in enumerate(odd_rows)]
    quick = [outcome(file, {}) for file in files]
    monkeypatch.setattr(json_rows, "parse_plain", lambda *_: None)
    assert quick == [outcome(file, {}) for file in files]


@pytest.mark.parametrize("usual", ["12", "0.30000000000000004", "true"])
def test_one_odd_csv_field_far_down(deliver, small_blocks, monkeypatch, usual):
    rows = f"{usual},x\n" * 20
    files = [deliver(f"a,b\n{rows}{odd},x\n{rows}", f"{number}.csv") for number, odd in enumerate(ODD_FIELDS)]
    quick = [outcome(file, {}) for file in files]
    monkeypatch.setattr(Records, "parse_typed", lambda *_: None)
    assert quick == [outcome(file, {}) for file in files]
