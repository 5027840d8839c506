"""What the Datasets and exports do hold, as the model's facts."""

import json

import polars as pl

from airflow_provider_barca import get
from airflow_provider_barca.errors import BarcaError
from tests.histories.model import Fact
from tests.histories.pipeline import STORES

DAG_OF = {
    **dict.fromkeys(["fetch", "scale", "window", "part", "total", "snapshot"], "daily"),
    "clean": "sales",
    "double": "batches",
    "overview": "overviews",
    "report": "reports",
    "add": "sums",
    "mirror": "mirrors",
}


def observe(name, folder, store_url, days):
    """The facts, and the error that `get` gave in place of each that is missing."""
    facts, errors = {}, {}

    def note(fact, value):
        if not isinstance(value, dict):
            facts[fact] = value
            return
        for key, amount in value.items():  # "<store>", or "<ds>/<store>"
            ds, _, store = key.rpartition("/")
            facts[fact._replace(ds=ds or fact.ds, store=store)] = amount

    def ask(step, as_type=None, **partition):
        fact = Fact(step, "dataset", **partition)
        try:
            value = get(f"{name}_{DAG_OF[step]}.{step}", as_type, partition, store=store_url)
        except BarcaError as error:
            errors[fact] = str(error)
        else:
            note(fact, _amount(value) if as_type is pl.DataFrame else value)

    for step in ("overview", "snapshot", "mirror"):
        ask(step)
    for ds in days:
        for step in ("fetch", "scale", "window", "part", "total", "add", "report"):
            ask(step, list[int] if step == "part" else None, ds=ds)
        for store in STORES:
            ask("clean", pl.DataFrame, ds=ds, store=store)
            ask("double", pl.DataFrame, ds=ds, store=store)

    for file in (folder / "out").glob("*/[!.]*.json"):
        place = ("latest",) if file.stem == "latest" else ("file", file.stem)
        note(Fact(file.parent.name, *place), json.loads(file.read_text()))
    for leaf in {file.parent for file in (folder / "out").rglob("[!.]*.parquet")}:
        step, *levels = leaf.relative_to(folder / "out").parts
        rows = pl.concat(pl.read_parquet(file) for file in leaf.glob("[!.]*.parquet"))
        note(Fact(step, "hive", **dict(level.split("=") for level in levels)), _amount(rows))
    return facts, errors


def _amount(rows):
    return rows["amount"].item() if rows.height == 1 else rows["amount"].to_list()
