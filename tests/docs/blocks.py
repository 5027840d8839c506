"""The fenced blocks of the README and the manual."""

import re
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from airflow.sdk.definitions._internal.contextmanager import DagContext

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


class Block(NamedTuple):
    page: str
    language: str
    text: str


BLOCKS = [
    Block(page.stem, language, text)
    for page in PAGES
    for _, language, text in re.findall(r"(?ms)^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1", page.read_text())
]


def blocks_in(*languages):
    return [block for block in BLOCKS if block.language in languages]


def python_block(page, words):
    """The one example on that page which has those words."""
    (block,) = (block for block in blocks_in("python") if block.page == page and words in block.text)
    return block


def execute(block, folder, **given):
    """The names that an example defines. One that has no imports gets those of Getting started, and `given`."""
    names = {"__name__": "example", **given}
    if not block.text.startswith(("import ", "from ")):
        exec(python_block("getting-started", "import os").text, names)
    (file := folder / f"{block.page}.py").write_text(block.text)  # Airflow reads a task's source from its file.
    exec(compile(block.text, file, "exec"), names)
    return names


def dags_in(block, folder, **given):
    """The Dags that Airflow would find in an example."""
    with _registered_dags() as found:
        execute(block, folder, **given)
    for dag in found.values():
        dag.relative_fileloc = f"{block.page}.py"
    return found


@contextmanager
def _registered_dags():
    DagContext.current_autoregister_module_name = __name__
    try:
        yield (found := {})
        found.update({dag.dag_id: dag for dag, _ in DagContext.autoregistered_dags})
    finally:
        DagContext.current_autoregister_module_name = None
        DagContext.autoregistered_dags.clear()
