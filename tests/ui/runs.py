"""What the view is tested on."""

import datetime as dt
import os

import numpy as np
import pandas as pd
from airflow.models.asset import AssetModel
from airflow.sdk import task
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_provider_barca import File, barca_task
from tests.local_airflow import day
from tests.stores import open_catalog, record

MARKUP = "<img src=x onerror=alert(1)>\"'{{7*7}}"


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def orders(number):
    draw, rows = np.random.default_rng(number), 9000 + 350 * number + 1500 * (number % 7 > 4)
    table = pd.DataFrame(
        {
            "ordered_at": day(number) + pd.to_timedelta(draw.normal(50_000, 9000, rows).astype(int), "s"),
            "store": draw.choice(["north", "harbour", "airport", "south"], rows, p=[0.45, 0.3, 0.15, 0.1]),
            "items": draw.poisson(3, rows) + 1,
            "amount": draw.gamma(2.5, 14, rows).round(2),
            "paid": draw.random(rows) < 0.93,
        }
    )
    table["ordered_at"] = table["ordered_at"].dt.tz_localize(None)
    return (
        table.assign(coupon=draw.choice(["WINTER", "WELCOME", None], rows, p=[0.2, 0.1, 0.7])) if number > 13 else table
    )


def make_runs(airflow, folder):
    with airflow.dag("north") as north:

        @barca_task(dataset="sales.orders", partition_on=("ds",))
        def clean():
            return orders(20)

        @barca_task(multiple_outputs=True)
        def odd():
            (path := folder / f"{MARKUP}.html").write_text("<script>alert(1)</script>")
            return {"table": pd.DataFrame({MARKUP: [MARKUP]}), MARKUP: File(path), "json": [MARKUP]}

        @barca_task
        def model():
            return Trap(folder / "loaded")

        @barca_task(dataset="shared")
        def each(n):
            return {"north's value": n}

        @task
        def plain():
            return [pd.DataFrame({"pushed": [dt.date(2024, 1, 2)]})]

        clean(), odd(), model(), each.expand(n=[41, 42]), plain()
    with airflow.dag("south") as south:
        barca_task(task_id="step", dataset="shared")(lambda: pd.DataFrame({"secret column": ["secret value"]}))()

    for number in range(1, 20):
        made_by = {"dag_id": north.dag_id, "run_id": f"scheduled__2024-01-{number:02}", "run_after": day(number)}
        record(open_catalog("sales.orders"), orders(number), partition={"ds": f"2024-01-{number:02}"}, **made_by)
    runs = {"north": airflow.run(north, logical_date=day(20)).succeeded()}
    runs["south"] = airflow.run(south).succeeded()
    with create_session() as session:
        return {
            **runs,
            "trap": folder / "loaded",
            "assets": dict(session.execute(select(AssetModel.name, AssetModel.id)).all()),
        }
