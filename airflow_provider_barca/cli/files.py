"""`airflow barca files`"""

from __future__ import annotations

from argparse import Namespace
from fnmatch import fnmatchcase
from typing import Any

from airflow_provider_barca.cli.console import command, wants_json
from airflow_provider_barca.cli.values import to_json
from airflow_provider_barca.store.preview import printable
from airflow_provider_barca.watchers.file_drop.history import Fate, FileHistoryEntry, History


@command
def run(args: Namespace) -> None:
    history = History(args.name)
    entries = [each for each in history.entries() if not args.path or matches_glob(each.path, args.path)]
    fates = {dag_id: history.fates(dag_id, entries) for dag_id in history.dag_ids()}
    files = [
        _describe(seen, {dag_id: fate for dag_id, its in fates.items() if (fate := its[position])})
        for position, seen in enumerate(entries)
    ]
    if wants_json(args):
        print(to_json({"drop": history.asset, "files": files}))
        return
    for file in files:
        size = "" if file["size_bytes"] is None else f"  {file['size_bytes']:,} bytes"
        print(f"{file['seen_at'][:19].replace('T', ' ')}  {printable(file['path'])}{size}")
        if file["passed_over"]:
            print(f"    passed over: {printable(file['passed_over'])}")
        for dag_id, fate in file["dags"].items():
            print(f"    {dag_id}: {fate['state']}  {fate['run_id'] or ''}".rstrip())
    if not files:
        print(f"{history.asset} has seen no {'such ' if args.path else ''}file.")
    if any(fate["state"] == "missed" for file in files for fate in file["dags"].values()):
        print(f"\nTo run what was missed now: airflow barca replay {history.asset} --missed")


def _describe(seen: FileHistoryEntry, fates: dict[str, Fate]) -> dict[str, Any]:
    entry = seen.entry
    return {
        "path": seen.path,
        "seen_at": seen.seen_at.isoformat(),
        "size_bytes": entry.payload["file"]["size_bytes"] if entry.payload else None,
        "digest": entry.state or None,
        "partition": seen.partition,
        "passed_over": entry.passed_over,
        "dags": {dag_id: fate._asdict() for dag_id, fate in fates.items()},
    }


def matches_glob(path: str, glob: str) -> bool:
    return fnmatchcase(path, glob) or fnmatchcase(path, f"*/{glob}")
