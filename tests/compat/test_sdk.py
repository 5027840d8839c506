"""What `compat/sdk.py` assumes of the classes that Airflow's Dags are written with."""

import pytest
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, task, task_group

from airflow_provider_barca.compat import sdk
from airflow_provider_barca.compat.task_states import AirflowTaskStates
from airflow_provider_barca.datasets.context import StepContext


class Hooked(sdk.RendersWithHook, PythonOperator):
    def render_fields(self, names, context, render):
        context["added"] = sorted(names)
        render.fields(names)


@pytest.mark.parametrize("is_mapped", [False, True])
def test_the_hook_runs_before_templates_are_rendered(local, is_mapped):
    seen = []
    with local.dag() as dag:
        given = {"task_id": "hooked", "python_callable": lambda text: seen.append(text)}
        args = ["{{ added | join(' ') }}"]
        Hooked.partial(**given).expand(op_args=[args]) if is_mapped else Hooked(**given, op_args=args)
    local.run(dag).succeeded()
    assert seen == ["op_args op_kwargs templates_dict"]


def test_both_ways_to_expand_pass_through_one_method():
    class Noting(sdk.TaskDecorator):
        def expand_over(self, expansion, *, strict):
            seen.append(expansion)
            return super().expand_over(expansion, strict=strict)

    seen = []
    plain = task(task_id="one")(lambda n: n)
    noting = Noting(plain.function, plain.operator_class, False, plain.kwargs)
    with DAG("expanding", schedule=None):
        noting.expand(n=[1])
        noting.expand_kwargs([{"n": 1}])
    assert list(map(type, seen)) == [sdk.DictOfListsExpandInput, sdk.ListOfDictsExpandInput]


def test_a_task_groups_argument_knows_its_list():
    seen = []
    group = task_group(group_id="group")(lambda n: seen.append(n))
    with DAG("grouping", schedule=None):
        group.expand(n=[1, 2])
        group.expand_kwargs([{"n": 1}])
    assert list(map(sdk.list_behind, seen)) == [("n", [1, 2]), None]
    changed = sdk.with_expansion(seen[0], lambda _: sdk.DictOfListsExpandInput({"n": [3]}))
    assert sdk.list_behind(changed) == ("n", [3])


def test_a_post_execute_function_shows():
    operators = [PythonOperator(task_id="one", python_callable=print, post_execute=hook) for hook in (None, print)]
    assert list(map(sdk.has_post_execute, operators)) == [False, True]


def test_a_success_callback_can_tell_its_own_attempt_from_another(local):
    seen = []

    def ask(context):
        ours = StepContext(context).producer
        another = type(ours)(**vars(ours) | {"attempt": "another"})
        seen.extend(map(AirflowTaskStates().succeeded, (ours, another)))

    with local.dag() as dag:
        task(task_id="one", on_success_callback=ask)(lambda ti: str(ti.id))()
    local.run(dag).succeeded()
    assert seen == [True, False]
