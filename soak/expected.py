"""What each step of the examples must give, computed in plain Python from what was fed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import Any

from soak.feed import AIRLINES, DROPS, Fed, Rows, Version

DAILY_DAGS = {"supermarket_ranking": "supermarket_sales", "report": "sales"}
"""Each Dag that runs for a whole day, and the Dag that takes that day's files."""

ORDERED_BY = {
    "supermarket_ranking": lambda row: -row["takings"],
    "flights_report": lambda row: row["mean_delay"],
}


def of_file(version: Version) -> Rows:
    if version.dag_id == "sales":
        return [row for row in version.rows if row["amount"] > 0]
    totals = _totals((row["product"], row["quantity"] * row["price"]) for row in version.rows)
    return [{"product": name, "takings": total} for name, total in totals.items()]


def of_day(fed: Fed, dag_id: str, day: str) -> list[Rows]:
    """One result for each mix of the day's versions. The last is that of the final ones."""
    source, column = DAILY_DAGS[dag_id], "amount" if dag_id == "report" else "takings"
    choices = [
        [
            {DROPS[source].dimension: shop, column: sum(row[column] for row in of_file(version))}
            for version in fed.versions
            if (version.day, version.shop) == (day, shop)
        ]
        for shop in DROPS[source].shops
    ]
    return [list(rows) for rows in product(*choices)]


def of_flights(flights: Rows) -> dict[tuple[str, int], Any]:
    """The result of each step and map index."""

    def summary(rows: Rows) -> Rows:
        counts, minutes = Counter(row["carrier"] for row in rows), _totals((r["carrier"], r["arr_delay"]) for r in rows)
        return [
            {"carrier": carrier, "flights": count, "minutes": minutes[carrier]} for carrier, count in counts.items()
        ]

    clean = [flight for flight in flights if flight["arr_delay"] is not None]
    airports = sorted({flight["origin"] for flight in clean})
    delays = summary(clean)
    for row in delays:
        row |= {"name": AIRLINES[row["carrier"]], "mean_delay": row.pop("minutes") / row["flights"]}
    return {("clean", -1): clean, ("airports", -1): airports, ("delays", -1): delays} | {
        ("summarise", index): summary([flight for flight in clean if flight["origin"] == airport])
        for index, airport in enumerate(airports)
    }


def of_cached_pipeline(conf: dict[str, int]) -> dict[tuple[str, int], Any]:
    orders = [{"store": number % 7, "days_to_ship": number * number % 11} for number in range(conf["orders"])]
    counts = Counter(order["store"] for order in orders)
    late = _totals((order["store"], order["days_to_ship"] > 5) for order in orders)
    shares = [{"store": store, "late": late[store] / count} for store, count in counts.items()]
    worst = sorted(shares, key=lambda row: (row["late"], row["store"]), reverse=True)[: conf["top"]]
    return {("orders", -1): orders, ("late_share", -1): shares, ("worst", -1): worst}


def is_same(found: Any, right: Any) -> bool:
    """Rows may come in any order. Values must be exactly equal."""

    def counted(items: Any) -> Counter[Any]:
        return Counter(frozenset(item.items()) if isinstance(item, dict) else item for item in items)

    return isinstance(found, list) and counted(found) == counted(right)


def _totals(pairs: Iterable[tuple[Any, Any]]) -> Counter[Any]:
    totals: Counter[Any] = Counter()
    for key, amount in pairs:
        totals[key] += amount
    return totals
