"""Exports a run as one file: its histories, those of its sub-agents, and the stored results that they refer to."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Self

from google.protobuf.json_format import ParseError
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowHistory
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.reader import Reader
from surefoot.core.base import Json, Record, digest
from surefoot.core.errors import SurefootError
from surefoot.core.fold_files import stored_names
from surefoot.core.names import WORKFLOW, run_of
from surefoot.environment import user_files
from surefoot.storage import WorkerNotReady
from surefoot.storage.codec import Codec, payloads_in
from surefoot.storage.keys import Keys
from surefoot.storage.payloads import store_of, stored_name
from surefoot.storage.store import Store

FORMAT = "surefoot-run"
VERSION = 1
_MAX_BYTES = 500_000_000


class Execution(Record):
    workflow: str
    execution: str
    history: dict[str, Json]
    """The history in Temporal's JSON format."""

    def events(self) -> WorkflowHistory:
        return WorkflowHistory.from_json(self.workflow, self.history)


class Export(Record):
    run: str
    runs: dict[str, list[Execution]]
    """The run first, and then its sub-agents. Executions are oldest first."""
    stored: dict[str, str]
    """The stored results in base64, by digest."""
    missing: list[str]
    """A sentence for each history or stored result that could not be found."""

    def text(self) -> str:
        content = self.model_dump(mode="json")
        return json.dumps({"format": FORMAT, "version": VERSION, "checksum": digest(content), **content}) + "\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            data = user_files.read(path, _MAX_BYTES)
        except user_files.TooLarge as error:
            raise SurefootError(f"{path} {error} for an export. Replay the run by its id, from its server.") from None
        except OSError as error:
            raise SurefootError(f"Cannot read {path}: {error.strerror}.") from None
        damaged = SurefootError(f"{path} is damaged or cut short. Copy it again, or export the run again.")
        try:
            content = json.loads(data)
        except (ValueError, RecursionError):
            if FORMAT.encode() in data[:400].replace(b"\0", b""):
                raise damaged from None
            content = None
        if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
            raise SurefootError(f"{path} is not an exported run. Make one with `surefoot export RUN -o FILE`.")
        if (version := content.pop("version", None)) != VERSION:
            raise SurefootError(
                f"{path} has format version {version!r}, and this Surefoot reads {VERSION}. "
                "Use the version of Surefoot that exported it."
            )
        if content.pop("checksum", None) != digest(content):
            raise damaged
        try:
            export = cls.model_validate(content)
            whole = all(parts and all(part.events().events for part in parts) for parts in export.runs.values())
        except (ValueError, ParseError):
            raise damaged from None
        if not whole or export.run not in export.runs:
            raise damaged
        return export


class ExportedStore(Store):
    """A store that reads results from an export, and not from disk or the database."""

    def __init__(self, export: Export) -> None:
        self.keys = Keys()
        self._stored = export.stored

    def get(self, name: str) -> bytes:
        if name not in self._stored:
            raise SurefootError(f"The stored result {name[:12]} is missing. Use the settings of the run's worker.")
        return base64.b64decode(self._stored[name])


async def build_export(temporal: Temporal, reader: Reader, run: str) -> Export:
    """Everything is decrypted, so that the file replays on a machine without the encryption keys."""
    store = store_of(temporal)
    runs: dict[str, list[Execution]] = {}
    names: set[str] = set()
    missing, family = [], [run_of(run)]
    for member in family:
        try:
            histories = [each async for each in _backwards(temporal, reader, member)]
        except SurefootError:
            if not runs:
                raise
            missing.append(f"The sub-agent {member} is no longer on the server.")
            continue
        for execution, history in reversed(histories):
            for event in history.events:
                Codec(store.keys).decrypt(event)
            part = Execution(workflow=history.workflow_id, execution=execution, history=history.to_json_dict())
            runs.setdefault(member, []).append(part)
            for event in history.events:
                names.update(filter(None, map(stored_name, payloads_in(event))))
                child = event.child_workflow_execution_started_event_attributes
                if child.workflow_type.name == WORKFLOW:
                    family.append(child.workflow_execution.workflow_id)
    stored = {}
    for name in sorted(names | await _results_and_files(reader, list(runs), missing)):
        try:
            stored[name] = base64.b64encode(await asyncio.to_thread(store.get, name)).decode()
        except WorkerNotReady:
            raise
        except SurefootError as error:
            missing.append(str(error))
    return Export(run=family[0], runs=runs, stored=stored, missing=missing)


async def _results_and_files(reader: Reader, runs: list[str], missing: list[str]) -> set[str]:
    """Any input or result can hold text that looks like a reference. Only the journal says what belongs to a run."""
    names: set[str] = set()
    for run in runs:
        try:
            history = await reader.read(run)
        except WorkerNotReady:
            raise
        except SurefootError:
            missing.append(f"Any long result or file of {run} is left out, because its history does not replay.")
        else:
            names |= stored_names(history.entries, history.state)
    return names


async def _backwards(temporal: Temporal, reader: Reader, run: str) -> AsyncIterator[tuple[str, WorkflowHistory]]:
    for described in reversed(await reader.chain(run)):
        execution = described.run_id
        while execution:
            try:
                history = await temporal.get_workflow_handle(described.id, run_id=execution).fetch_history()
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND and execution != described.run_id:  # Deleted by retention.
                    return
                raise
            yield execution, history
            execution = history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
