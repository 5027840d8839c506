"""Airflow delivers an event at least once. A claim makes one run of each Dag its owner."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_barca.store.identity import check_shared
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.records import parse_record
from airflow_provider_barca.watchers.ledger import HEADER, Ledger

if TYPE_CHECKING:
    from airflow_provider_barca.datasets.context import StartingEvent, StepContext

CLAIMS = "claims"


@dataclass
class Header:
    id: str
    subject: str
    store: str = ""

    @classmethod
    def of(cls, event: StartingEvent) -> Header:
        return parse_record(event.extra[HEADER], cls, f"An event of {event.asset}")


@dataclass
class Claim:
    dag_id: str
    run_id: str


def admit(run: StepContext) -> None:
    """Claim the watchers' events that started `run`, and take from `run.events` those that are not its to process."""
    if run.is_test or not any(HEADER in event.extra for event in run.events):
        return
    refusals = [_refusal(event, run) if HEADER in event.extra else None for event in run.events]
    if all(refusals):
        raise AirflowSkipException(" ".join(dict.fromkeys(map(str, refusals))))
    run.narrow_to([event for event, refusal in zip(run.events, refusals, strict=True) if not refusal])
    if failures := [event.extra["failure"] for event in newest_of_each_subject(run) if "failure" in event.extra]:
        raise AirflowFailException(" ".join(failures))


def newest_of_each_subject(run: StepContext) -> list[StartingEvent]:
    """Keep the newest event about each file or partition. A Dag that takes events in batches may get several."""
    ours = [(Header.of(event), event) for event in run.events if HEADER in event.extra]
    ours.sort(key=lambda pair: first_number(pair[0].id))
    # A file has the same key after its folder has moved.
    subjects = ((event.extra.get("file") or {}).get("key", header.subject) for header, event in ours)
    return list({(event.asset, subject): event for subject, (_, event) in zip(subjects, ours, strict=True)}.values())


def first_number(event_id: str) -> int:
    """Give the number of the ledger entry that an event announces, or repeats."""
    return int(event_id.partition("-")[0])


def claims_folder(dag_id: str) -> str:
    return f"{CLAIMS}/{slug(dag_id)}"


def _refusal(event: StartingEvent, run: StepContext) -> str | None:
    header = Header.of(event)
    ours = Claim(run.dag_run.dag_id, run.dag_run.run_id)
    check_shared(run.store.objects, header.store, f"The watcher of {event.asset}, in the triggerer,")
    if (only_dag := event.extra.get("only_dag", ours.dag_id)) != ours.dag_id:
        return f"This run is a duplicate: {header.subject} was announced again for {only_dag} alone."
    owner = Ledger(run.store.objects, event.asset).save_once(f"{claims_folder(ours.dag_id)}/{header.id}", ours)
    is_replay = not run.dag_run.consumed_asset_events
    if owner == ours or is_replay:
        return None
    return f"This run is a duplicate: run {owner.run_id} has claimed this version of {header.subject}."
