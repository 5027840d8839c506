import fnmatch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.listing.levels import escape
from airflow_provider_barca.listing.patterns import Pattern


def match(glob, key):
    pattern = Pattern.parse(f"/in/{glob}")
    path = f"/in/{key}"
    return pattern.match(path.removeprefix(pattern.root + "/")) if path.startswith(pattern.root + "/") else None


@pytest.mark.parametrize(
    ("glob", "matches", "others"),
    [
        ("*.csv", ["a.csv", "line\nbreak.csv"], ["archive/old.csv", "a.csv.gz", ".a.csv", "_a.csv", "~$a.csv"]),
        ("**/*.csv", ["a.csv", "x/y/a.csv", "_id=1/a.csv"], ["_temporary/0/a.csv", ".git/a.csv", "x.tmp/a.csv"]),
        ("**.csv", ["a.csv", "x/y/a.csv"], ["x/a.txt"]),
        ("**", ["a", "x/y/a"], ["x/_SUCCESS"]),
        ("2024**.csv", ["2024-01.csv", "2024/01/a.csv"], ["2023/a.csv"]),
        ("", ["a"], ["x/a", "a.tmp", "a.PART", "a.csv.crdownload"]),
        ("*/a.csv", ["x/a.csv"], ["a.csv", "x/y/a.csv", ".x/a.csv"]),
        ("part-[0-9]?.csv", ["part-0a.csv"], ["part-a0.csv", "part-0.csv"]),
        ("[!a]x", ["bx"], ["ax"]),
        ("_SUCCESS", ["_SUCCESS"], []),
        ("_*", ["_a"], ["_a.tmp"]),
        ("*.tmp", ["a.tmp"], [".a.tmp"]),
        ("t[[]0].csv", ["t[0].csv"], ["t0.csv"]),
        ("a[b", ["a[b"], ["ab"]),
    ],
)
def test_what_matches(glob, matches, others):
    assert [key for key in matches + others if match(glob, key) is not None] == matches


def test_names_capture_dimensions():
    assert match("{store}/**/sales_{ds}.csv", "north/x/y/sales_2025-01-31.csv") == {
        "store": "north",
        "ds": "2025-01-31",
    }
    assert match("{ds}_{store}.csv", "2025_new_york.csv") == {"ds": "2025", "store": "new_york"}
    assert match("sales_{ds}.csv", "sales_.csv") is None
    assert Pattern.parse("/in/{store}/{ds}.csv").dimensions == ["store", "ds"]


@pytest.mark.parametrize(
    ("path", "root"),
    [
        ("/in/a.csv", "/in"),
        ("/in//./x/../y/*/a.csv", "/in/y"),
        ("/in/", "/in"),
        ("/*.csv", "/"),
        ("/in/[*]/a*", "/in/*"),
        ("s3://aws@bucket/in/day-*/a.csv", "s3://aws@bucket/in"),
        ("s3://bucket/*.csv", "s3://bucket"),
        ("s3://bucket", "s3://bucket"),
    ],
)
def test_the_root_is_the_deepest_fixed_folder(path, root):
    assert Pattern.parse(path).root == root


def test_a_relative_path_starts_at_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Pattern.parse("*.csv").root == str(tmp_path)


@pytest.mark.parametrize(
    "path",
    ["", "/a\0", "/" + "a" * 5000, "/**/**/**/**/**", "/{a}{b}", "/*.{csv,tsv}", "/{a}/{a}", "/*/../a", "ftp://host/*"],
    ids=lambda path: repr(path[:20]),
)
def test_a_pattern_that_cannot_work_is_refused(path):
    with pytest.raises(BarcaError):
        Pattern.parse(path)


def test_patterns_that_make_a_plain_regex_run_for_years_finish():
    assert match("*a" * 100 + "*b", "a" * 250) is None
    assert match("".join(f"{{n{n}}}a" for n in range(50)) + "b", "a" * 250) is None
    assert match("**/a/**/a/**/a/**/b", "a/" * 500 + "c") is None


@settings(derandomize=True, deadline=None)
@given(st.from_regex(r"\*?([ab?]{1,2}\*?){1,4}", fullmatch=True), st.text("ab", min_size=1, max_size=7))
def test_a_level_agrees_with_fnmatch(glob, name):
    assert (match(glob, name) is not None) == fnmatch.fnmatchcase(name, glob)


@settings(derandomize=True, deadline=None)
@given(st.text("a*?[]{}!^-\\", min_size=1, max_size=8))
def test_escaped_text_matches_only_itself(text):
    assert [route[0].names for route in Pattern.parse(f"/in/{escape(text)}").routes] == [{text}]


def test_candidates_are_the_keys_with_the_fixed_start():
    assert list(Pattern.parse("/in/b*").candidates(["a", "b", "b1", "ba/x", "c"])) == ["b", "b1", "ba/x"]
