"""Finds, creates and updates records through an API, with one request for each."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from crossdock.connectors.context import Context
from crossdock.connectors.http import rawjson
from crossdock.connectors.http.client import Client
from crossdock.connectors.http.documents import Document, json_in
from crossdock.connectors.http.messages import Reply, Request
from crossdock.connectors.http.refusals import RejectedError
from crossdock.connectors.http.writes import send_write
from crossdock.connectors.rest import hits
from crossdock.connectors.rest.filling import carrying, filled, without
from crossdock.connectors.rest.session import RestProfile, connect
from crossdock.connectors.rest.settings import KEY, TARGET_ID, RestExecution, names
from crossdock.connectors.writing import Delivery, Held, Outgoing
from crossdock.errors import CrossdockError, GoneError, InDoubtError, PermanentError
from crossdock.mapping import paths

NO_CREATE = 'The record is new, and the mapping cannot create one. Add "create" to its execution.'
NO_UPDATE = (
    'The target has this record already, and the mapping cannot update it. Add "update" to its execution, '
    'or "only": "create" to leave such records alone.'
)
NO_ID = (
    'The record\'s id at the target is not known, and "update" needs it. Add "find" to the execution, then '
    "run `crossdock ledger forget` for this key, so that the record is looked up."
)


@asynccontextmanager
async def open_sink(
    profile: RestProfile, execution: RestExecution, _: Delivery, context: Context
) -> AsyncIterator["RestSink"]:
    async with connect(profile, context) as client:
        yield RestSink(client, execution)


class RestSink:
    batch_size = 1

    def __init__(self, client: Client, execution: RestExecution) -> None:
        self._client, self._execution = client, execution
        self._id_path = paths.split(execution.created_id)
        self.timeout, self.can_find, self.is_idempotent = client.timeout, bool(execution.find), execution.idempotent

    async def find(self, records: Sequence[Outgoing]) -> list[list[Held]]:
        [record] = records
        assert self._execution.find
        try:
            answer = await Document.get(self._client, filled(self._execution.find, _values(record)))
        except RejectedError as error:
            if error.is_not_found:
                return [[]]
            raise
        found = hits.hits_in(answer, self._execution.found_id)
        return [hits.matching(found, record.payload, self._execution.match or ())]

    async def create(self, records: Sequence[Outgoing]) -> list[Held]:
        [record] = records
        if not self._execution.create:
            raise PermanentError(NO_CREATE)
        headers = {"idempotency-key": record.idempotency_key}
        request = carrying(filled(self._execution.create, _values(record)), record.payload, headers)
        reply = await send_write(self._client, request, self._execution.success, self._id_path)
        text = json_in(reply)
        target_id = hits.id_at(text, self._id_path) or hits.id_in_location(reply)
        if target_id is None and self._execution.needs_id:
            raise InDoubtError(
                f"The record may have been created, but its id is not known. {self._why_no_id(request, reply)}"
            )
        return [Held(target_id, rawjson.value_at(text))]

    def _why_no_id(self, request: Request, reply: Reply) -> str:
        try:
            return str(Document.of(self._client, request, reply).lacks("id", self._id_path, "createdId"))
        except CrossdockError as error:
            return f'It is read from the reply, at "createdId". {error}'

    async def update(self, records: Sequence[Outgoing]) -> list[Held]:
        [record] = records
        if not self._execution.update:
            raise PermanentError(NO_UPDATE)
        if record.target_id is None and TARGET_ID in names(self._execution.update):
            raise PermanentError(NO_ID)
        changes = without(record.payload, self._execution.create_only or ())
        request = carrying(filled(self._execution.update, _values(record)), changes)
        try:
            text = json_in(await send_write(self._client, request, self._execution.success, self._id_path))
        except RejectedError as error:
            raise (GoneError(str(error)) if error.is_not_found else error) from None
        told = hits.id_at(text, self._id_path)
        return [Held(record.target_id or told, rawjson.value_at(text))]


def _values(record: Outgoing) -> dict[str, Any]:
    return {**record.payload, KEY: record.key, TARGET_ID: record.target_id}
