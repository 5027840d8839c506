"""One scheduling pass over a run, as Airflow makes it: trigger rules, mapping and the run's own state."""

import math
from collections import Counter

from airflow.sdk.definitions.xcom_arg import PlainXComArg, XComArg

from airflow_provider_barca.compat.in_memory.records import FINISHED, Instance, now

_WAITING = (None, "up_for_retry")


def ready_instances(run):
    """Those that can start now. Others that never will are given their state, and so is the run once it is over."""
    ready = []
    for task in _in_order(run.dag):
        if not (waiting := [ti for ti in run.of(task.task_id) if ti.state in _WAITING]):
            continue
        verdict = _judge(task.trigger_rule, [ti.state for ti in run.of(*task.upstream_task_ids)])
        if verdict == "ready":
            if task.get_needs_expansion():
                _expand(run, task)
            ready += [ti for ti in run.of(task.task_id) if ti.state in _WAITING]
        elif verdict:
            for ti in waiting:
                ti.state = verdict
    if all(ti.state in FINISHED for ti in run.instances):
        has_failed = any(ti.state in ("failed", "upstream_failed") and _is_leaf(ti.task) for ti in run.instances)
        run.state = "failed" if has_failed else "success"
        run.end_date = now()
    return ready


def _in_order(dag):
    def depth(task):
        return 1 + max(map(depth, task.upstream_list), default=0)

    return sorted(dag.tasks, key=depth)


def _judge(rule, states):
    """Gives "ready", the state that the task gets without running, or None if it must wait."""
    count = Counter(states)
    has_failure = count["failed"] or count["upstream_failed"]
    when_done = "ready" if all(state in FINISHED for state in states) else None
    match rule:
        case "all_success":
            return "upstream_failed" if has_failure else "skipped" if count["skipped"] else when_done
        case "none_failed":
            return "upstream_failed" if has_failure else when_done
        case "all_done" | "all_done_setup_success":
            return when_done
    raise NotImplementedError(f"The simulated scheduler lacks the trigger rule {rule}. Add it here.")


def _expand(run, task):
    """Make the task's instances match its input, which after a clear may have another length."""
    instances, length = run.of(task.task_id), _length(run, task)
    first = instances[0]
    if first.map_index < 0:
        if not length:
            first.state = "upstream_failed" if length is None else "skipped"
            return
        first.map_index = 0
    if length is not None:
        for ti in instances[length:]:
            ti.state = "removed"
        run.instances += [Instance(run, task, index) for index in range(len(instances), length)]


def _length(run, task):
    def length_of(value):
        if not isinstance(value, XComArg):
            return len(value)
        if not isinstance(value, PlainXComArg):
            raise NotImplementedError(f"The simulated scheduler cannot map over a {type(value).__name__}. Add it here.")
        upstream = run.of(value.operator.task_id)
        return sum(value.key in ti.xcoms for ti in upstream) if value.operator.is_mapped else upstream[0].mapped_length

    if task.get_closest_mapped_task_group():
        raise NotImplementedError("The simulated scheduler lacks mapped task groups. Add them here.")
    given = task._get_specified_expand_input().value
    lengths = [length_of(value) for value in (given.values() if isinstance(given, dict) else [given])]
    return None if None in lengths else math.prod(lengths)


def _is_leaf(task):
    def counts(each):
        return not each.is_teardown or each.on_failure_fail_dagrun

    return counts(task) and not any(map(counts, task.downstream_list))
