"""`make test-install`: Getting started works in a fresh environment. It downloads packages, so `make test` omits it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from demo.cluster import airflow_env
from tests.docs.blocks import ROOT, python_block

UV = Path(sys.executable).with_name("uv")


def run(*command, check=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def files_in(package):
    return {path.relative_to(package) for path in package.rglob("*") if "__pycache__" not in path.parts}


@pytest.fixture(scope="module", params=["wheel", "git"])
def source(request, tmp_path_factory):
    """A URL to install from."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "wheel":
        run(UV, "build", "--out-dir", folder, ROOT)  # By way of the sdist, which is so tested too.
        return next(folder.glob("*.whl")).as_uri()
    # A repository of its own, so that what is not yet committed is tested too.
    git = ["git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email="]
    run("git", "init", folder)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--message", "The working tree")
    return f"git+{folder.as_uri()}"


class Environment:
    """A virtual environment and an Airflow home. Nothing in it leads back to the checkout."""

    def __init__(self, home):
        self.home, self.bin = home, home / "venv/bin"
        self.env = {name: value for name, value in airflow_env(home).items() if name != "PYTHONPATH"}
        self.env["PATH"] = f"{self.bin}:/usr/bin:/bin"
        run(UV, "venv", "--python", sys.executable, home / "venv")
        (home / "dags").mkdir()
        (home / "dags/orders.py").write_text(python_block("steps", "def orders").text)

    def install(self, requirement):
        pip = [UV, "pip", "install", "--python", self.bin / "python", "--constraint", ROOT / "constraints.txt"]
        run(*pip, "--reinstall-package", "airflow-provider-barca", requirement, cwd=self.home)
        (installed,) = self.home.glob("venv/lib/*/site-packages/airflow_provider_barca")
        assert files_in(installed) == files_in(ROOT / "airflow_provider_barca")
        if not (self.home / "airflow.db").exists():
            self.airflow("db", "migrate")

    def airflow(self, *arguments, check=True, **env):
        return run(self.bin / "airflow", *arguments, check=check, cwd=self.home, env=self.env | env)

    def run_the_dag(self, **env):
        self.airflow("dags", "test", "orders", **env)
        rows = json.loads(self.airflow("barca", "get", "totals", "-o", "value", **env).stdout)
        assert {row["store"]: row["amount"] for row in rows} == {"north": 5, "south": 7}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def with_s3(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("with_s3"))


def test_without_the_extra(plain, source, tmp_path, s3_server, s3_url):
    plain.install(f"airflow-provider-barca @ {source}")
    plain.run_the_dag(AIRFLOW__BARCA__STORE=str(tmp_path))
    on_s3 = plain.airflow("dags", "test", "orders", check=False, AIRFLOW__BARCA__STORE=s3_url, **s3_server.env())
    assert on_s3.returncode and "airflow-provider-barca[s3]" in on_s3.stdout + on_s3.stderr


def test_with_the_extra(with_s3, source, s3_server, s3_bucket, s3_url):
    with_s3.install(f"airflow-provider-barca[s3] @ {source}")
    with_s3.run_the_dag(AIRFLOW__BARCA__STORE=s3_url, **s3_server.env())
    artifacts = s3_server.client().list_objects_v2(Bucket=s3_bucket, Prefix=f"{s3_url.rpartition('/')[2]}/artifacts/")
    assert len([each for each in artifacts["Contents"] if each["Key"].endswith(".parquet")]) == 4
