"""What each Dataset and export must hold once all is quiet, from the sources alone."""

from typing import NamedTuple

from tests.histories.pipeline import STORES

READERS = {
    "clean": ("double", "overview", "report"),
    "fetch": ("scale", "window", "part"),
    "part": ("total", "add"),
    "snapshot": ("mirror",),
}
EXPORTS = {"clean": "hive", "double": "hive", "report": "file", "fetch": "file", "scale": "file", "add": "file"}


class Fact(NamedTuple):
    step: str
    place: str  # "dataset", or the export: "hive", "file" (one for each day) or "latest".
    ds: str = ""
    store: str = ""


class Model:
    def __init__(self, today):
        self.today = today
        self.files = {}  # (ds, store): the amount last delivered. Removing a file takes nothing back.
        self.source = {}  # ds: the amounts that the outside source holds.
        self.days = set()  # Those that the daily Dag was run for.

    def facts(self):
        """Each fact's value, and the day that it comes from."""
        whole = {ds for ds, _ in self.files if all((ds, store) in self.files for store in STORES)}
        facts = {}
        for (ds, store), amount in self.files.items():
            values = {"clean": amount, "double": 2 * amount, "overview": amount}
            for step, value in (values | ({"report": amount} if ds in whole else {})).items():
                facts[Fact(step, "dataset", ds, store)] = value, ds
                facts[Fact(step, EXPORTS.get(step, "latest"), ds, store)] = value, ds
            if ds == max(whole, default=None):
                facts[Fact("report", "latest", store=store)] = amount, ds
        for ds in self.days:
            amounts = self.source[ds]
            sums = dict.fromkeys(["window", "total", "add"], sum(amounts))
            for step, value in {"fetch": amounts, "part": amounts, "scale": 10 * sum(amounts), **sums}.items():
                for place in {"dataset", EXPORTS.get(step, "dataset")}:
                    facts[Fact(step, place, ds)] = value, ds
        if self.days:
            last, present = max(self.days), min(max(self.days), self.today)
            facts[Fact("scale", "latest")] = 10 * sum(self.source[last]), last
            for fact in Fact("snapshot", "dataset"), Fact("mirror", "dataset"), Fact("mirror", "latest"):
                facts[fact] = self.source[present], present
        return facts

    def excuses(self, step, partition, fact, ds):
        """Whether a red task for `partition` may leave `fact`, which comes from the day `ds`, out of date."""
        day = min(partition["ds"], self.today) if step == "snapshot" else partition.get("ds", ds)
        is_same_store = fact.step == "report" or partition.get("store", fact.store) == fact.store
        return fact.step in downstream(step) and (step == "overview" or (day == ds and is_same_store))


def downstream(step):
    return {step}.union(*map(downstream, READERS.get(step, ())))
