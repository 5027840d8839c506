"""`cache=`: what of a task instance goes into its key, when it must run anyway, and when its result is remembered."""

from __future__ import annotations

import ast
import builtins
import inspect
import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.util import resolve_name
from typing import Any

from airflow_provider_barca.cache.code import Fingerprint, quoted_text
from airflow_provider_barca.cache.inputs import Inputs
from airflow_provider_barca.cache.lookup import Miss, look_up
from airflow_provider_barca.cache.records import Result, TaskRecords
from airflow_provider_barca.cache.values import FingerprintError
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.execution.annotations import Annotations
from airflow_provider_barca.execution.arguments import Arguments
from airflow_provider_barca.execution.calls import Call, Step
from airflow_provider_barca.execution.results import Artifacts
from airflow_provider_barca.store.artifact import Label

log = logging.getLogger(__name__)

REFRESH = "barca_refresh"


class CachedCall:
    """One call of a step that has a cache."""

    def __init__(self, step: Step, call: Call, arguments: Arguments, label: Label) -> None:
        assert step.options.cache
        self._step = step
        self._cache = step.options.cache
        self._call = call
        self._run = call.run
        self._arguments = arguments
        self._label = label
        self._records = TaskRecords(call.run.store, call.run.producer)
        self._module = step.function.__module__

    def earlier_or(self, compute: Callable[[], Artifacts]) -> Artifacts:
        """Give an earlier result if there is one, or else compute it."""
        if self._run.is_test:
            log.info("Cache miss: a test always runs the step, and its result is not remembered.")
            return compute()
        forced = self._why_forced()
        self._arguments.check_deliveries()
        if (key := self._key()) is None:
            return compute()
        fingerprint, parts = key
        self._run.endings.success.callback(self._records.save_last_key, parts)
        if forced:
            log.info("Cache miss: %s.", forced)
        elif earlier := self._earlier_result(parts):
            return earlier
        artifacts = compute()
        if fingerprint.is_current():
            self._run.endings.success.callback(self._remember, parts, Result.of(artifacts, self._module))
        return artifacts

    def _remember(self, parts: dict[str, str], result: Result) -> None:
        if self._run.is_success_recorded():
            self._records.save_result(parts, result)

    def _why_forced(self) -> str | None:
        refresh = self._run.conf.get(REFRESH) or []
        if refresh is not True and not (isinstance(refresh, list) and all(isinstance(item, str) for item in refresh)):
            raise BarcaError(f"The run's conf has {REFRESH}={refresh!r}. Give it true, or a list of task ids.")
        if refresh is True or self._step.task_id in refresh:
            return f"the run's conf has {REFRESH}"
        # Airflow does not tell a retry from a clear. Failures are noted, not successes, so a lost note means a run.
        try_number = self._run.context["ti"].try_number
        if try_number > 1 and not self._records.has_failure(try_number - 1):
            return "the task was cleared or interrupted in this run"
        self._run.endings.failure.callback(self._records.note_failure, try_number)
        return None

    def _earlier_result(self, parts: dict[str, str]) -> Artifacts | None:
        try:
            found = look_up(parts, self._cache, self._records, self._run.store, self._module)
        except Miss as miss:
            log.info("Cache miss: %s.", miss)
            return None
        first = next(iter(found.values()))
        labels = {output: replace(self._label, dataset=name) for output, name in self._step.datasets.items()}
        log.info("Cache hit: %s computed this result at %s.", first.producer, f"{first.stored_at:%F %T} UTC")
        return {output: each.relabelled(labels[output], cached_from=each.producer) for output, each in found.items()}

    def _key(self) -> tuple[Fingerprint, dict[str, str]] | None:
        try:
            fingerprint = self._fingerprint()
            return fingerprint, fingerprint.parts()
        except Exception as error:  # If an input is at fault, reading it gives the error that helps.
            reason = str(error).rstrip(".") if isinstance(error, BarcaError) else repr(error)
            log.info("Cache miss: %s. The result will not be remembered.", reason)
            return None

    def _fingerprint(self) -> Fingerprint:
        options = self._step.options
        fingerprint = Fingerprint(self._step.function)
        self._add_annotations(fingerprint)
        for name, value in self._context_parameters().items():
            fingerprint.add(f"context parameter {name}", value)
        inputs = Inputs(fingerprint, self._run.store)
        for name, argument in self._arguments.given.items():
            inputs.add(name, argument)
        for name in self._cache.env:
            fingerprint.add(f"environment variable {name}", os.environ.get(name))
        fingerprint.add("the partition", sorted(self._label.partition.items()))
        fingerprint.add("serializer=", options.serializer)
        fingerprint.add("outputs=", (options.outputs, self._step.multiple_outputs))
        fingerprint.add("version=", self._cache.version)
        return fingerprint

    def _context_parameters(self) -> Mapping[str, Any]:
        parameters = self._arguments.signature.parameters
        for name, parameter in parameters.items():
            if parameter.kind is inspect.Parameter.VAR_KEYWORD:
                raise FingerprintError(f"**{name} receives all of Airflow's context. Name the parameters instead")
        offered = {**self._run.context, "templates_dict": self._call.templates_dict}
        return {name: offered[name] for name in parameters if name in offered and name not in self._arguments.given}

    def _add_annotations(self, fingerprint: Fingerprint) -> None:
        """A string annotation may name what the function's globals lack. Resolving it could import a table library."""
        function = self._step.function
        scope = self._step.options.scope
        its_globals = getattr(inspect.unwrap(function), "__globals__", {})
        annotations = Annotations(function, scope)
        parameters = self._arguments.signature.parameters
        quoted = quoted_text(parameters[name].annotation for name in self._arguments.given)
        for name in set(re.findall(r"(?<![\w.])\w+", quoted)):
            label = f"the annotation {name}"
            if name in scope:
                fingerprint.add(label, scope[name])
            elif name not in its_globals and not hasattr(builtins, name):
                for statement in annotations.imports_of(name):
                    fingerprint.add_import(label, *_imported_by(statement, its_globals.get("__package__")))


def _imported_by(statement: Any, package: str | None) -> tuple[str, str]:
    """The module, and the name in it, of a statement that imports one thing."""
    if isinstance(statement, ast.Import):
        return statement.names[0].name, ""
    return resolve_name("." * statement.level + (statement.module or ""), package), statement.names[0].name
