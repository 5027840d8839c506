"""The view's routes. Each needs Airflow's login, and shows only the results of Dags whose XComs the user may read."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_provider_barca.catalog.history import age_text
from airflow_provider_barca.compat.auth import GetUserDep, get_user, may_read_xcoms, requires_access_asset
from airflow_provider_barca.compat.database.assets import asset_name
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.partitions import partition_id
from airflow_provider_barca.store.preview import size_text
from airflow_provider_barca.ui import charts
from airflow_provider_barca.ui.pages import Forbidden, MayRead, Page, dataset_page, task_page, version_id

app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None)

_templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_templates.filters |= {"size": size_text, "age": age_text, "partition": partition_id, "count": "{:,}".format}
_templates.globals |= {"charts": charts, "version_id": version_id}


def _xcom_permission(user: GetUserDep) -> MayRead:
    return cache(partial(may_read_xcoms, user))


Permission = Annotated[MayRead, Depends(_xcom_permission)]
Position = Annotated[int, Query(ge=0)]


@app.get("/task")
def task(
    request: Request,
    may_read: Permission,
    dag_id: Annotated[str, Query(min_length=1)],
    run_id: str,
    task_id: str,
    map_index: str = "",
    item: Position = 0,
) -> HTMLResponse:
    # Airflow leaves the placeholder in the address of a task that is not mapped.
    index = int(map_index) if map_index.isdecimal() and len(map_index) < 10 else None
    return _respond(request, lambda: task_page(dag_id, run_id, task_id, index, item, may_read))


@app.get("/assets/{asset_id}", dependencies=[Depends(requires_access_asset("GET"))])
def asset(request: Request, may_read: Permission, asset_id: int) -> HTMLResponse:
    if (name := asset_name(asset_id)) is None:
        raise HTTPException(404, "There is no such asset.")
    return _respond(request, lambda: dataset_page(name, may_read))


@app.get("/dataset")
def dataset(request: Request, may_read: Permission, name: str, version: str = "", item: Position = 0) -> HTMLResponse:
    partition = {key[2:]: value for key, value in request.query_params.items() if key.startswith("p.")}
    return _respond(request, lambda: dataset_page(name, may_read, version, partition, item))


def _respond(request: Request, make_page: Callable[[], Page]) -> HTMLResponse:
    status = 200
    nonce = secrets.token_urlsafe(16)
    try:
        page = make_page()
    except Forbidden:
        status = 403
        page = Page(notice="You need the right to read the XComs of the Dag that made this.")
    except BarcaError as error:
        status = 503
        page = Page(notice=str(error))
    context: dict[str, Any] = {
        "root": "../" * ("asset_id" in request.path_params),
        "query": dict(request.query_params),
        "nonce": nonce,
        **vars(page),
    }
    policy = (
        f"default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
    )
    return HTMLResponse(
        _templates.get_template("page.html").render(context).encode(errors="backslashreplace"),
        status,
        {"Content-Security-Policy": policy, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"},
    )
