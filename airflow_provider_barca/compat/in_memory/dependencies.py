"""One scheduling pass over a run, as Airflow makes it: trigger rules, branches, mapping and the run's own state."""

from __future__ import annotations

from graphlib import TopologicalSorter
from typing import Any

from airflow_provider_barca.compat.in_memory.mapping import expand
from airflow_provider_barca.compat.in_memory.records import FINISHED, WAITING, Instance, Run
from airflow_provider_barca.compat.in_memory.trigger_rules import READY, judge
from airflow_provider_barca.store.rank import now

SKIP_KEY = "skipmixin_key"
"""The XCom in which a branch or a short circuit says what it has ruled out."""

_RULES_OF_ONE = ("one_success", "one_failed", "one_done")


def ready_instances(run: Run) -> list[Instance]:
    """Give those that can start now. Others that never will get their state, and so does the run once it is over."""
    ready = []
    for task in _in_order(run.dag):
        waiting = _waiting(run, task)
        if waiting and task.get_needs_expansion() and _verdict(waiting[0]) == READY:
            expand(run, task)
            waiting = _waiting(run, task)
        for ti, verdict in [(ti, _verdict(ti)) for ti in waiting]:
            if verdict == READY:
                ready.append(ti)
            elif verdict:
                ti.state = verdict
    if all(ti.state in FINISHED for ti in run.instances):
        has_failed = any(ti.state in ("failed", "upstream_failed") and _is_leaf(ti.task) for ti in run.instances)
        run.state = "failed" if has_failed else "success"
        run.end_date = now()
    return ready


def _waiting(run: Run, task: Any) -> list[Instance]:
    return [ti for ti in run.of(task.task_id) if ti.state in WAITING]


def _in_order(dag: Any) -> list[Any]:
    upstream = {task.task_id: task.upstream_task_ids for task in dag.tasks}
    depth: dict[str, int] = {}
    for task_id in TopologicalSorter(upstream).static_order():
        depth[task_id] = 1 + max((depth[each] for each in upstream[task_id]), default=0)
    return sorted(dag.tasks, key=lambda task: depth[task.task_id])


def _verdict(ti: Instance) -> str | None:
    task = ti.task
    if _is_ruled_out(ti):
        return "skipped"
    if task.trigger_rule == "always":
        return READY
    direct = task.upstream_task_ids
    if not task.is_teardown and any(each.is_setup for each in task.dag.tasks):
        setups = {each.task_id for each in task.get_upstreams_only_setups()} - direct
        if (verdict := judge("all_success", _relevant(ti, setups))) != READY:
            return verdict
    upstream = _relevant(ti, direct)
    # A task's siblings in a mapped group are judged index by index, once it has indexes of its own.
    if task.trigger_rule.endswith("min_one_success") and len({each.task_id for each in upstream}) < len(direct):
        return READY
    verdict = judge(task.trigger_rule, upstream)
    if verdict == READY and task.is_teardown:
        return judge("all_done", _relevant(ti, _between_setups_and(task)))
    return verdict


def _relevant(ti: Instance, task_ids: set[str]) -> list[Instance]:
    """Give the instances of these tasks that `ti` waits for. In its own mapped group, those are of its own index."""
    instances = ti.run.of(*task_ids)
    group = ti.task.get_closest_mapped_task_group()
    if group is None or (ti.map_index < 0 and ti.task.trigger_rule in _RULES_OF_ONE):
        return instances
    siblings = {task.task_id for task in group.iter_tasks()}
    return [each for each in instances if each.map_index in (-1, ti.map_index) or each.task_id not in siblings]


def _between_setups_and(teardown: Any) -> set[str]:
    setups = [task for task in teardown.upstream_list if task.is_setup]
    after = {task_id for setup in setups for task_id in setup.get_flat_relative_ids(upstream=False)}
    return after & teardown.get_flat_relative_ids(upstream=True)


def _is_ruled_out(ti: Instance) -> bool:
    direct = ti.task.upstream_task_ids
    group = ti.task.get_closest_mapped_task_group()
    siblings = [task.task_id for task in group.iter_tasks()] if group else []
    for other in ti.run.of(*direct, *siblings):
        decision = other.xcoms.get(SKIP_KEY)
        if not decision or other.state not in FINISHED or other.map_index not in (-1, ti.map_index):
            continue
        if "followed" in decision and other.task_id in direct and ti.task_id not in decision["followed"]:
            return True
        if ti.task_id in decision.get("skipped", ()):
            return True
    return False


def _is_leaf(task: Any) -> bool:
    def counts(each: Any) -> bool:
        return not each.is_teardown or each.on_failure_fail_dagrun

    return counts(task) and not any(map(counts, task.downstream_list))
