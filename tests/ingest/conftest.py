import pytest

from airflow_provider_barca.formats import File, TableType
from airflow_provider_barca.ingest import discard_temporary_files, kinds, read_delivered, scanning, stream


@pytest.fixture(autouse=True)
def _spools():
    yield
    discard_temporary_files()


@pytest.fixture
def deliver(tmp_path):
    def deliver(content, name="sales.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return File(tmp_path / name)

    return deliver


@pytest.fixture
def read(deliver):
    """The columns of a file with this content."""
    return lambda content, name="sales.csv", **options: read_delivered(
        [deliver(content, name)], TableType.ARROW, options
    ).to_pydict()


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file take the paths of a large one."""
    monkeypatch.setattr(stream, "FIRST_BLOCK", 40)
    monkeypatch.setattr(stream, "BLOCK", 300)
    monkeypatch.setattr(scanning, "WINDOW", 70)
    monkeypatch.setattr(kinds, "FEW_VALUES", 4)
