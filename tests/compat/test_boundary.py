"""Only compat/ uses what is private to Airflow."""

import ast
from importlib import import_module
from pathlib import Path

import airflow.sdk
import pytest

import airflow_provider_barca

ROOT = Path(airflow_provider_barca.__file__).parent
SOURCES = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text()) for path in sorted(ROOT.rglob("*.py"))}
OUTSIDE = {name: tree for name, tree in SOURCES.items() if not name.startswith("compat/")}

PUBLIC_MODULES = {"airflow.sdk.exceptions", "airflow.triggers.base"}
PUBLIC_NAMES = {
    *(f"airflow.sdk.{name}" for name in airflow.sdk.__all__),
    "airflow.sdk.bases.xcom.BaseXCom",
    "airflow.sdk.timezone",  # A module, to which Airflow sends the users of `airflow.utils.timezone`.
    "airflow.listeners.hookimpl",
    "airflow.providers.standard.operators.empty.EmptyOperator",
    "airflow.providers.standard.operators.python.PythonOperator",
}
QUERIES_THE_USERS_DATABASE = "triggers/table.py"
DOCUMENTED_BY_PYTHON = {"_asdict", "_field_defaults", "_fields", "_make", "_replace", "_getframe", "_exit"}
OF_TABLE_LIBRARIES = {"_ns", "_accessor"}
"""Where polars and pandas keep a user's extension class, which the cache hashes. They have no public way to it."""


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def private_imports(tree):
    of_airflow = (name for name in imports(tree) if name.partition(".")[0] == "airflow")
    return [name for name in of_airflow if name not in PUBLIC_NAMES and name.rpartition(".")[0] not in PUBLIC_MODULES]


def own_names(tree):
    """Give the methods and functions that a module defines, and the attributes that it sets on `self`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node.name
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            yield node.attr


def private_attributes(tree, inherited=frozenset()):
    """List the underscore attributes that a module takes from others. `super()` may reach only those of `inherited`."""
    own = set(own_names(tree))
    imported = {name.rpartition(".")[2] for name in imports(tree)}
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            name = node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "setattr", "hasattr"):
            owner = ast.unparse(node.args[0])
            name = str(getattr(node.args[1], "value", ""))
        else:
            continue
        allowed = inherited if owner == "super()" else set() if owner in imported else own
        is_private = name.startswith("_") and not name.endswith("__") and owner not in ("self", "cls")
        if is_private and name not in allowed | DOCUMENTED_BY_PYTHON | OF_TABLE_LIBRARIES:
            found.append(f"{owner}.{name}")
    return found


def test_no_private_module_of_airflow_is_imported():
    assert {name: found for name, tree in OUTSIDE.items() if (found := private_imports(tree))} == {}


def test_only_the_database_package_queries_airflows_database():
    users = {name for name, tree in SOURCES.items() if any(each.startswith("sqlalchemy") for each in imports(tree))}
    assert {name for name in users if not name.startswith("compat/database/")} == {QUERIES_THE_USERS_DATABASE}


def test_no_session_leaves_the_database_package():
    openers = (".session.database", ".session.plain_session", ".compat.database.session")
    assert [name for name, tree in OUTSIDE.items() if any(each.endswith(openers) for each in imports(tree))] == []


def test_no_private_attribute_of_another_module_is_used():
    ours = {name for tree in OUTSIDE.values() for name in own_names(tree)}
    inherited = ours - {*dir(airflow.sdk.BaseOperator), *dir(airflow.sdk.BaseSensorOperator)}
    assert {name: found for name, tree in OUTSIDE.items() if (found := private_attributes(tree, inherited))} == {}


@pytest.mark.parametrize(
    "code",
    [
        "import airflow.models",
        "def later():\n from airflow.sdk.execution_time import task_runner",
        "from airflow.sdk import definitions",
        "ti._state",
        "from x import Base\ndef _expand(self): Base._expand(self)",
        "getattr(ti, '_state')",
        "def _render(self): super()._render()",
    ],
)
def test_the_checks_notice(code):
    tree = ast.parse(code)
    assert private_imports(tree) or private_attributes(tree)


def test_triggers_keep_the_class_paths_that_release_0_1_0_stored():
    released = [
        "airflow_provider_barca.triggers.dataset.BarcaDatasetTrigger",
        "airflow_provider_barca.triggers.files.BarcaFileTrigger",
        "airflow_provider_barca.triggers.files.BarcaPartitionTrigger",
        "airflow_provider_barca.triggers.pause.BarcaPauseTrigger",
        "airflow_provider_barca.triggers.table.BarcaTableTrigger",
        "airflow_provider_barca.triggers.watchers.BarcaCompletionTrigger",
        "airflow_provider_barca.triggers.watchers.BarcaDropTrigger",
    ]
    for path in released:
        module, _, name = path.rpartition(".")
        trigger = getattr(import_module(module), name)
        assert (trigger.__name__, trigger.class_path) == (name, path)
    assignments = (node for tree in SOURCES.values() for node in ast.walk(tree) if isinstance(node, ast.Assign))
    assert sorted(node.value.value for node in assignments if ast.unparse(node.targets[0]) == "class_path") == released


def test_the_tests_open_the_store_through_one_helper():
    tests = Path(__file__).parents[1]
    own_processes = ("stores.py", "dags/", "lasting/write_")
    named = {path.relative_to(tests).as_posix(): ast.parse(path.read_text()) for path in tests.rglob("*.py")}
    direct = [name for name, tree in named.items() if any("compat.stores.open_" in each for each in imports(tree))]
    assert [name for name in direct if not name.startswith(own_processes)] == []
