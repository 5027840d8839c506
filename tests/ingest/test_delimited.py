import csv
import gzip
import io
import random
from datetime import UTC, date, datetime

import pytest

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.ingest import kinds, stream

CLEAN = "id,name,amount\n1,Zoë,1234.5\n2,Bob,-2.25\n"
TABLE = {"id": [1, 2], "name": ["Zoë", "Bob"], "amount": [1234.5, -2.25]}
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": "id;name;amount\n1;Zoë;1.234,5\n2;Bob;(2,25)\n",
    "spaces": ' id , name , amount\n1, "Zoë" , "1,234.5"\n2, Bob , -2.25 \n',
    "empty rows": "\n\nid,name,amount\n\n1,Zoë,1234.5\n  \n,,\n2,Bob,-2.25\n,,,,\n,\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "some trailing separators": "id,name,amount,\n1,Zoë,1234.5\n2,Bob,-2.25,,,\n",
    "empty first column": ",id,name,amount\n,1,Zoë,1234.5\n,2,Bob,-2.25\n",
    "title": "Sales\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "title with a comma": "Sales, March\n\n" + CLEAN.replace(",", ";").replace(".", ","),
    "export details": "Exported by,Ann\nOn,2024-01-01\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(read, way):
    assert read(SAVED[way]) == TABLE


@pytest.mark.parametrize("few_values", [0, 500])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "12"], None),
        (["4111111111111111", "1"], None),
        (["0.12345678901234567890123", "1.5"], None),
        (["+49", "12"], None),
        (["12E3", "1"], None),
        (["0x1F", "1"], None),
        (["1", "2-"], None),
        (["555 123 456"], None),
        (["1.5", "1,5"], None),
        (["1e999", "1"], None),
        (["T", "F"], None),
        (["NA", "DE"], None),
        (["NA", "NA"], None),
        (["2024-02-30", "2024-01-01"], None),
        (["31/02/2024"], None),
        (["0000-01-01"], None),
        ([" kept ", "a\nb", 'say "hi"', "1\n2"], None),
        (["1", "NA", ""], [1, None, None]),
        (["1,234,567", "12"], [1234567, 12]),
        (["1.234", "1e-05", "-inf"], [1.234, 1e-05, float("-inf")]),
        (["0.30000000000000004", "0.0"], [0.1 + 0.2, 0.0]),
        (["1\u00a0234,5", "\u22123", "2,5-"], [1234.5, -3.0, -2.5]),
        (["TRUE", "false"], [True, False]),
        (["01/02/2024", "1/31/2024"], [date(2024, 1, 2), date(2024, 1, 31)]),
        (["01.02.2024 9:05", "31.01.2024"], [datetime(2024, 2, 1, 9, 5), datetime(2024, 1, 31)]),
        (["01/01/2024"], [date(2024, 1, 1)]),
        (["3 Jan 2024"], [date(2024, 1, 3)]),
        (["2024-01-01T05:30:00+05:30"], [datetime(2024, 1, 1, tzinfo=UTC)]),
        (["", ""], [None, None]),
    ],
)
def test_values_are_typed_or_stay_as_written(read, monkeypatch, few_values, cells, expected):
    monkeypatch.setattr(kinds, "FEW_VALUES", few_values)
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([("key", "x"), *(("k", cell) for cell in cells)])
    values, expected = read(text.getvalue())["x"], expected or cells
    assert values == expected
    assert list(map(type, values)) == list(map(type, expected))


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a,x\nk,01/02/2024\n", "column 'x': '01/02/2024'", {"day_first": True}, [date(2024, 2, 1)]),
        ("a,x\nk,01/02/2024\n", "column 'x'", {"day_first": False}, [date(2024, 1, 2)]),
        ("a;x\nk;1.234\n", "column 'x': '1.234'", {"decimal": ","}, [1234]),
        ('a,x\nk,"1,234"\n', "column 'x': '1,234'", {"decimal": ","}, [1.234]),
        ('a,x\n"k\nk",1\nk\nk,3\n', "line 4: the row has 1 fields", {"ragged_rows": "pad"}, [1, None, 3]),
        ("a,x\nk,1\nk,2,2\nk,3\n", "line 3: the row has 3 fields", {"ragged_rows": "skip"}, [1, 3]),
        ("a,x\nk,b\nk,é\n".encode("cp1252"), "line 3", {"encoding": "cp1252"}, ["b", "é"]),
        ("a,a\n1,2\n", "line 1: .* 'a' more than once", {"skip_rows": 1, "columns": ["a", "x"]}, [2]),
        ("a,,c\n1,2,3\n", "line 2: field 2", {"skip_rows": 1, "columns": ["a", "x", "c"]}, [2]),
        ("a,x,\nb,c,\n\nd,e,f\ng,h,i\n", "line", {"skip_rows": 1, "columns": ["a", "x", "c"]}, ["c", "e", "h"]),
        ("k,1\nk,2\n", "line 1: the first row looks like data", {"columns": ["a", "x"]}, [1, 2]),
        ('a,x\nk,"b\nk,c\n', "line 2: a quoted value", {"quote": ""}, ['"b', "c"]),
        ('a,x\nk,"b\nk,c\nk,"d\n', "line 2: a quoted value", {"quote": ""}, ['"b', "c", '"d']),
        ('"a,x\nk,1\nk,2\n', "line 1: a quoted value", {"quote": ""}, [1, 2]),
        ("a,b;x\nc,d;e\n", "line 1: the delimiter", {"delimiter": ";"}, ["e"]),
        ("By,Ann\n\na,x\n1,2\n", "line 1 or on line 3", {"skip_rows": 2}, [2]),
        ("x\nDoe, Jo\nLi, Al\n", "line 2", {"delimiter": ";"}, ["Doe, Jo", "Li, Al"]),
        ("a,x\nk,1\nk,2\nTotal,3\n\n", "line 4: .* totals", {"skip_footer": 1}, [1, 2]),
        ("a,x\nk,1\nTotal,3\n", "line 3: .* totals", {"skip_footer": 0}, [1, 3]),
    ],
)
def test_doubt_is_refused_and_the_named_option_settles_it(read, content, message, options, expected):
    with pytest.raises(BarcaError, match=rf"sales\.csv.*{message}") as refusal:
        read(content)
    assert all(name in str(refusal.value) for name in options)
    assert read(content, **options)["x"] == expected


def test_other_columns_settle_a_doubt(read):
    assert read("a;x\n0,5;1.234\n")["x"] == [1234]
    assert read("a,x\n1/31/2024,1/2/2024\n")["x"] == [date(2024, 1, 2)]


def test_na_in_text_is_missing_only_when_asked(read):
    assert read("n,x\nNA,NA\n1,DE\n") == {"n": [None, 1], "x": ["NA", "DE"]}
    assert read("n,x\nNA,NA\n1,DE\n", null_values=["NA"])["x"] == [None, "DE"]


def test_declared_types(read):
    types = {"a": "integer", "b": "text"}
    assert read("a,b\n007,1.10\n9007199254740993,2\n", types=types) == {"a": [7, 2**53 + 1], "b": ["1.10", "2"]}
    assert read("a\n1/2/24\n", date_format="%m/%d/%y") == {"a": [date(2024, 1, 2)]}
    with pytest.raises(BarcaError, match="line 4, column 'a': 'x'"):
        read("a,b\n1,1\n\nx,2\n3,3\n", types=types)
    with pytest.raises(BarcaError, match="no column 'b'"):
        read("a\n1\n", types=types)


@pytest.mark.parametrize(
    ("last", "first", "end"), [("1.5", 7.0, 1.5), ("007", "7", "007"), ("x", "7", "x"), ("NA", 7, None)]
)
def test_a_value_far_down_has_its_say(read, small_blocks, last, first, end):
    values = read("x\n" + "7\n" * 2000 + last + "\n")["x"]
    assert (len(values), repr(values[0]), values[-1]) == (2001, repr(first), end)


def test_lines_are_counted_across_blocks(read, small_blocks):
    with pytest.raises(BarcaError, match="line 1002:"):
        read("a,b\n" + '1,"x\ny"\n' * 500 + "3\n4,z\n")


@pytest.mark.parametrize("content", ["", "\n \n", "\ufeff", ",,\n", gzip.compress(b"", mtime=0)])
def test_an_empty_file_is_not_a_table(read, content):
    with pytest.raises(BarcaError, match="is empty"):
        read(content)
    with pytest.raises(BarcaError, match="is empty"):
        read("", columns=["a"])


def test_a_header_alone_is_an_empty_table(read):
    assert read("a,b\n") == read("Sales\n\na,b") == {"a": [], "b": []}


def test_limits(read, small_blocks, monkeypatch):
    monkeypatch.setattr(stream, "MAX_LINE", 1000)
    monkeypatch.setattr(stream, "ALWAYS_DECOMPRESSED", 1000)
    assert read("a\n" + "x" * 1000 + "\n") == {"a": ["x" * 1000]}
    with pytest.raises(BarcaError, match=r"line 2: .* limit of 1,000"):
        read("a\n" + "x" * 1001 + "\n")
    with pytest.raises(BarcaError, match=r"line 2: .* limit of 1,000"):
        read('a\n"' + "x\n" * 1000 + '"\n')
    packed = gzip.compress(b"a\n" + (b"x" * 299 + b"\n") * 1000)
    with pytest.raises(BarcaError, match="max_bytes"):
        read(packed, max_bytes=200_000)
    with pytest.raises(BarcaError, match="max_bytes"):
        read(gzip.compress(b"a\n" + b"x\n" * 100_000))
    assert len(read(packed, max_bytes=400_000)["a"]) == 1000
    with pytest.raises(BarcaError, match="cut-off gzip"):
        read(gzip.compress(CLEAN.encode())[:-10])
    with pytest.raises(BarcaError, match="limit of 20,000"):
        monkeypatch.undo()
        read(",".join(f"c{number}" for number in range(20_001)))


@pytest.mark.parametrize("seed", range(40))
def test_any_table_survives_any_way_of_saving_it(read, small_blocks, seed):
    rng = random.Random(seed)
    makers = {
        "count": lambda: rng.randint(-(10**12), 10**12),
        "price": lambda: rng.choice([rng.randint(-999, 999) + 0.25, rng.random()]),
        "day": lambda: date.fromordinal(rng.randint(700_000, 750_000)),
        "zip": lambda: f"0{rng.randint(0, 9999)}",
        "note": lambda: "n" + "".join(rng.choices('aé辅 ,;\t"\n|1', k=rng.randint(0, 12))) + "e",
        "ok": lambda: rng.random() < 0.5,
    }
    rows = rng.randint(5, 80)
    table = {"id": list(range(rows))}
    for name in rng.sample(sorted(makers), rng.randint(2, 6)):
        table[name] = [None if rng.random() < 0.2 else makers[name]() for _ in range(rows)]
    delimiter, point, trailing = rng.choice(",;\t"), rng.choice(".,"), [""] * rng.randint(0, 2)
    text = io.StringIO()
    quoting, line_end = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), rng.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    writer.writerows([*rng.choice([[], [["Report"], []]]), list(table)])
    for row in zip(*table.values(), strict=True):
        writer.writerow([str(cell).replace(".", point) if type(cell) is float else cell for cell in row] + trailing)
        if rng.random() < 0.05:
            writer.writerow([""] * rng.randint(0, 9))
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    assert read(rng.choice([content, gzip.compress(content)])) == table


@pytest.mark.parametrize("seed", range(8))
def test_spaces_go_from_around_fields_and_stay_inside_quotes(read, small_blocks, seed):
    chance, delimiter = random.Random(seed), ",;\t\\"[seed % 4]
    quoted = [" a ", f"b {delimiter} c", 'd" "e', "f \n g", " "]
    bare = ["h", "i  j", *(['5" nail'] if seed > 3 else [])]

    def written(text):
        before, after = (" " * chance.choice([0, 0, 1, 3]) for _ in "ab")
        return before + ('"' + text.replace('"', '""') + '"' if text in quoted else text) + after

    rows = [[chance.choice(quoted + bare), str(number), chance.choice(quoted + bare)] for number in range(200)]
    content = "".join(delimiter.join(map(written, row)) + "\n" for row in [["x", "n", "y"], *rows])
    x, _, y = map(list, zip(*rows, strict=True))
    assert read(content, delimiter=delimiter) == {"x": x, "n": list(range(200)), "y": y}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('x\na\n""\n\nb\n', {}, ["a", None, "b"]),
        ('x\r\n""\r\n1\r\n "" \r\n\r\n""', {}, [None, 1, None, None]),
        ('x\n""\n', {}, [None]),
        ('x,\na,\n"",\n,\n', {}, ["a", None]),
        ('x\n"a\n""""\nb"\n\n""\n', {}, ['a\n""\nb', None]),
        ("x\na\n''\n", {"quote": "'"}, ["a", None]),
        ('x\na\n""\n\n', {"quote": ""}, ["a", '""']),
        ('x\na\n"",b\n""\n', {"delimiter": ",", "columns": ["x"], "skip_rows": 1, "ragged_rows": "skip"}, ["a", None]),
    ],
)
def test_a_quoted_empty_field_is_a_row_of_a_lone_column(read, content, options, expected):
    assert read(content, **options) == {"x": expected}


@pytest.mark.parametrize("values", [["a", "b c"], [1, 22], [0.5, 2.25]])
def test_a_lone_column_keeps_every_row_that_was_written(read, small_blocks, values):
    column, text = random.Random(0).choices([*values, None], k=400), io.StringIO()
    csv.writer(text).writerows([cell] for cell in ["x", *column])
    assert read(text.getvalue()) == {"x": column}
