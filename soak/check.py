"""The independent check: what was fed against what Airflow and the bucket hold. Nothing here imports barca."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

import xxhash

from soak import expected
from soak.evidence import EXPORT, Evidence, decode
from soak.expected import DAILY_DAGS, ORDERED_BY, is_same
from soak.feed import DROPS, Fed, Rows, as_csv

Row = dict[str, Any]

FAULTS = ("failed or unfinished", "wrong", "lost", "twice", "partial")
CONSUMERS = {
    "drop:till_rolls": "supermarket_sales",
    "drop:deliveries": "sales",
    "all_four": "supermarket_ranking",
    "whole_days": "report",
    "flights.delays": "flights_report",
}


class Check:
    """`faults` lists what is amiss under each of `FAULTS`, and `counts` says how much was looked at."""

    def __init__(self, fed: Fed, evidence: Evidence) -> None:
        self._fed, self._evidence = fed, evidence
        self.faults: dict[str, list[str]] = {kind: [] for kind in FAULTS}
        self.counts: Counter[str] = Counter()
        self._events = {event["id"]: event for event in evidence.events}
        self._runs = {(run["dag_id"], run["run_id"]): run for run in evidence.runs}
        # The attempts of steps that succeeded, in the order of their runs. A sensor has no artifact.
        successes = sorted(
            (each for each in evidence.attempts if each["state"] == "success" and "wait_for" not in each["task_id"]),
            key=lambda attempt: self._run_of(attempt)["run_after"],
        )
        self._successes = [each for each in successes if not each["task_id"].endswith("__collect")]
        # The parts of a mapped result are announced together, by the task that collects them.
        self._announcers = [each for each in successes if each["map_index"] < 0]
        self._check_runs()
        self._check_files()
        self._check_days()
        self._check_triggered_runs()
        self._check_consumption()
        self._check_announcements()
        self._check_artifacts()
        self._check_export()

    def _check_runs(self) -> None:
        for (dag_id, run_id), run in self._runs.items():
            self.counts["runs"] += 1
            self._expect(run["state"] == "success", "failed or unfinished", f"{dag_id} {run_id} is {run['state']}")
        for attempt in self._evidence.attempts:
            self.counts[f"tasks, {attempt['state']}" if attempt["is_last"] else "attempts that were retried"] += 1

    def _check_files(self) -> None:
        """Each version is processed once, by the run that it started. A file's newest result is of its last."""
        versions = {_digest(as_csv(version.rows)): version for version in self._fed.versions}
        processed, newest = Counter(), {}
        for attempt in self._successes_of(*DROPS):
            digest = self._payload_of(attempt)["file"]["digest"]
            if self._expect(digest in versions, "wrong", f"{_name(attempt)} took bytes that were never fed"):
                self._expect_result(attempt, [expected.of_file(version := versions[digest])], version.partition)
                processed[digest] += 1
                newest[version.path] = version
        for digest, version in versions.items():
            self.counts["file versions fed"] += 1
            if version.may_be_overtaken and not processed[digest]:
                self.counts["file versions overtaken by a hasty correction"] += 1
            else:
                self._expect_once(processed[digest], f"a version of {version.path}")
        for path, last in {version.path: version for version in self._fed.versions}.items():
            self._expect(newest.get(path) is last, "wrong", f"the newest result of {path} is not of its last version")

    def _check_days(self) -> None:
        """A day runs when it is whole, at most once more for each correction, and last of all on its final files."""
        for dag_id, source in DAILY_DAGS.items():
            for day in sorted({version.day for version in self._fed.versions}):
                self.counts["whole days"] += 1
                runs = [each for each in self._successes_of(dag_id) if self._payload_of(each)["partition"]["ds"] == day]
                parts = [
                    each for each in self._successes_of(source) if self._payload_of(each)["partition"]["ds"] == day
                ]
                self._expect(runs, "lost", f"{dag_id} never ran for {day}")
                most = 1 + max(0, len(parts) - len(DROPS[source].shops))
                self._expect(len(runs) <= most, "twice", f"{dag_id} ran {len(runs)} times for {day}")
                mixes = expected.of_day(self._fed, dag_id, day)
                for attempt in runs:
                    self._expect_result(attempt, mixes[-1:] if attempt is runs[-1] else mixes, {"ds": day})

    def _check_triggered_runs(self) -> None:
        for run_id, given in self._fed.runs.items():
            is_flights = ("flights", run_id) in self._runs
            steps = (expected.of_flights if is_flights else expected.of_cached_pipeline)(given)
            for step, right in steps.items():
                found = [a for a in self._successes if a["run_id"] == run_id and (a["task_id"], a["map_index"]) == step]
                self._expect_once(len(found), f"{step} of {run_id}")
                for attempt in found:
                    self._expect_result(attempt, [right], {})
        for attempt in self._successes_of("flights_report"):
            flights = self._fed.runs[self._event_of(attempt)["source_run_id"]]
            self._expect_result(attempt, [expected.of_flights(flights)["delays", -1]], {})
        unchecked = len(self._successes) - self.counts["results compared"]
        self._expect(not unchecked, "wrong", f"{unchecked} results answer to nothing that was fed")

    def _check_consumption(self) -> None:
        """Each event starts one run. Of the runs for one announcement, which may be sent again, one does the work."""
        started = Counter((run["dag_id"], event) for run in self._evidence.runs for event in run["events"])
        worked = Counter(_announcement(self._event_of(attempt)) for attempt in self._successes_of(*CONSUMERS.values()))
        announced = set()
        for event in (event for event in self._evidence.events if event["asset"] in CONSUMERS):
            self.counts["events that start a Dag"] += 1
            self._expect_once(started[CONSUMERS[event["asset"]], event["id"]], f"the run of event {event['id']}")
            if (announcement := _announcement(event)) in announced:
                self.counts["events that a watcher sent again"] += 1
            elif worked[announcement] or not event["asset"].startswith("drop:"):  # `_check_files` judges the rest.
                self._expect_once(worked[announcement], f"the work for {announcement}")
            announced.add(announcement)

    def _check_announcements(self) -> None:
        """A step that succeeded has its event and its place in the catalog. No other attempt has either."""
        events = [
            each["extra"]["_barca_artifact"] for each in self._evidence.events if "_barca_artifact" in each["extra"]
        ]
        emitted, history, pending = (
            Counter(reference["producer"]["attempt"] for reference in references)
            for references in (events, self._records("history"), self._records("pending"))
        )
        newest = {_place(attempt): attempt for attempt in self._announcers}
        for attempt in self._announcers:
            if emitted[attempt["id"]] or newest[_place(attempt)] is attempt:
                self._expect_once(emitted[attempt["id"]], f"the event of {_name(attempt)}")
            # A proposal is enough: the Dataset's next reader commits it.
            self._expect_once(history[attempt["id"]] or pending[attempt["id"]], f"the record of {_name(attempt)}")
            self.counts["successes that await their Dataset's next reader"] += not history[attempt["id"]]
        # No attempt makes the copy of a dropped file.
        for stray in {*emitted, *history} - {"", *(attempt["id"] for attempt in self._announcers)}:
            self.faults["partial"].append(f"attempt {stray} left no whole result, but one was announced")

    def _check_artifacts(self) -> None:
        objects = self._evidence.objects
        references = [each["reference"] for each in self._successes if each["reference"]]
        for reference in [*references, *self._records("history"), *self._records("pending")]:
            content = objects.get(f"store/{reference['key']}", b"")
            is_whole = (len(content), _digest(content)) == (reference["size_bytes"], reference["digest"])
            self._expect(is_whole, "partial", f"{reference['key']} is not what its reference says")
        fed = {as_csv(version.rows) for version in self._fed.versions}
        for key in (key for key in objects if key.startswith("store/artifacts/")):
            self.counts["artifacts read"] += 1
            is_sound = objects[key] in fed if key.endswith(".csv") else decode(key, objects[key]) is not None
            self._expect(is_sound, "partial", f"{key} cannot be read, or is the copy of no file that was fed")
        self.counts["cache hits"] = sum(bool(reference.get("cached_from")) for reference in references)
        self.counts["artifacts of killed or skipped attempts"] = self.counts["artifacts read"] - len(
            {reference["key"] for reference in [*references, *self._records("history")]}
        )
        self._expect(not self._evidence.open_uploads, "partial", "a multipart upload was left open")

    def _check_export(self) -> None:
        """It only ever shows whole files of a right result, and a marker only over one. It ends on the final files."""
        final = {key: content for key, content in self._evidence.objects.items() if key.startswith(EXPORT)}
        days = {f"{EXPORT}ds={version.day}/": version.day for version in self._fed.versions}
        mixes = {folder + "part-0.parquet": expected.of_day(self._fed, "report", day) for folder, day in days.items()}
        for seen in (*self._evidence.sightings, final):
            self.counts["states of the export seen"] += 1
            for key, content in seen.items():
                if key.endswith("/_SUCCESS"):
                    self._expect(key.replace("_SUCCESS", "part-0.parquet") in seen, "partial", f"{key} marked nothing")
                else:
                    rows = decode(key, content)
                    is_right = any(is_same(rows, mix) for mix in mixes.get(key, []))
                    self._expect(is_right, "partial", f"{key} held {rows}")
        for folder in days:
            key = folder + "part-0.parquet"
            if self._expect({key, folder + "_SUCCESS"} <= final.keys(), "lost", f"{folder} is not exported"):
                self._expect(is_same(decode(key, final[key]), mixes[key][-1]), "wrong", f"{key} is out of date")

    def _expect_result(self, attempt: Row, any_of: list[Any], partition: dict[str, str]) -> None:
        self.counts["results compared"] += 1
        if not self._expect(reference := attempt["reference"], "lost", f"{_name(attempt)} has no XCom"):
            return
        found = decode(reference["key"], self._evidence.objects.get(f"store/{reference['key']}", b""))
        is_right = reference["partition"] == partition and any(is_same(found, right) for right in any_of)
        if is_right and (order := ORDERED_BY.get(attempt["dag_id"])):
            is_right = found == sorted(found, key=order)
        self._expect(is_right, "wrong", f"{_name(attempt)} gave {found!s:.200} for {reference['partition']}")

    def _expect_once(self, times: int, what: str) -> None:
        self._expect(times == 1, "twice" if times else "lost", f"{what}: {times} times")

    def _expect(self, holds: object, kind: str, otherwise: str) -> bool:
        if not holds and otherwise not in self.faults[kind]:
            self.faults[kind].append(otherwise)
        return bool(holds)

    def _successes_of(self, *dag_ids: str) -> Rows:
        return [attempt for attempt in self._successes if attempt["dag_id"] in dag_ids]

    def _run_of(self, attempt: Row) -> Row:
        return self._runs[attempt["dag_id"], attempt["run_id"]]

    def _event_of(self, attempt: Row) -> Row:
        (event_id,) = self._run_of(attempt)["events"]
        return self._events[event_id]

    def _payload_of(self, attempt: Row) -> Row:
        return self._event_of(attempt)["extra"]["payload"]

    def _records(self, folder: str) -> Rows:
        objects = self._evidence.objects
        return [
            json.loads(objects[key]) for key in objects if key.startswith("store/catalog/") and f"/{folder}/" in key
        ]


def _announcement(event: Row) -> tuple[str, Any]:
    payload = event["extra"].get("payload")
    return event["asset"], payload["_barca_watcher"]["id"] if payload else event["id"]


def _place(attempt: Row) -> str:
    return f"{attempt['dag_id']} {attempt['task_id']} {(attempt['reference'] or {}).get('partition')}"


def _name(attempt: Row) -> str:
    return f"{attempt['dag_id']}.{attempt['task_id']} in {attempt['run_id']}"


def _digest(content: bytes) -> str:
    return f"xxh3-128:{xxhash.xxh3_128_hexdigest(content)}"
