"""Our side of every hand-off benchmark: all that a step does between its return and the next step's first line."""

import json
import os
import uuid

from airflow_provider_barca.compat.stores import open_catalog, open_store
from airflow_provider_barca.store.reading import read_as
from tests.stores import label


class Handoff:
    """Checks, digest, flush, catalog and the XCom backend. Only Airflow's own request to save the row is left out."""

    def __init__(self, store_url):
        self.store_url = str(store_url)

    def write(self, value, serializer=None):
        from airflow.sdk.bases.xcom import XComCoordinate

        from airflow_provider_barca.xcom.backend import BarcaXComBackend

        os.environ["AIRFLOW__BARCA__STORE"] = self.store_url
        attempt = uuid.uuid4()
        store = open_store()
        artifact = store.save(value, label("bench.step", attempt=str(attempt)), serializer=serializer)
        catalog, producer = open_catalog("bench.step", store), artifact.producer
        catalog.stage(artifact)
        catalog.pending(beside=[artifact]), catalog.standing({})  # As a step does, to learn whether its result stands.
        coordinate = XComCoordinate(producer.dag_id, producer.run_id, producer.task_id, attempt)
        row = BarcaXComBackend.store_value(coordinate, "return_value", artifact)
        catalog.commit(artifact)
        return json.loads(json.dumps(row))

    def read(self, row, as_type):
        from airflow_provider_barca.xcom.backend import BarcaXComBackend, by_reference

        os.environ["AIRFLOW__BARCA__STORE"] = self.store_url
        with by_reference():
            return read_as(BarcaXComBackend.load_value(row), as_type)
