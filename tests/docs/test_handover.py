"""The manual's example of `step().path`."""

from tests.docs.blocks import dags_in
from tests.docs.test_python import runs


@runs("steps", "def handover")
def test_bash_through_env(example, local, tmp_path):
    assert local.run(dags_in(example, tmp_path)["handover"]).succeeded().row("show") == '{"tea":2}'
