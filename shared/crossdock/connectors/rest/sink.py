"""Finds, creates and updates records through an API, with one request for each."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from crossdock.connectors.comparisons import Difference, altered
from crossdock.connectors.context import Context
from crossdock.connectors.http import rawjson
from crossdock.connectors.http.client import Client
from crossdock.connectors.http.documents import Document, json_in
from crossdock.connectors.http.messages import Reply, Request
from crossdock.connectors.http.refusals import NOT_FOUND, NoRouteError, RejectedError, WebPageError
from crossdock.connectors.http.writes import send_write
from crossdock.connectors.rest import hits
from crossdock.connectors.rest.alterations import alterations, record_in
from crossdock.connectors.rest.filling import carrying, filled, without
from crossdock.connectors.rest.search import Search
from crossdock.connectors.rest.session import RestProfile, connect
from crossdock.connectors.rest.settings import KEY, TARGET_ID, RestExecution, collection_path, names
from crossdock.connectors.writing import Delivery, Held, Outgoing, Renamed
from crossdock.errors import AwayError, CrossdockError, InDoubtError, PermanentError, PresumedGoneError, ThrottledError
from crossdock.mapping import paths
from crossdock.mapping.admission import key_part

Payload = dict[str, Any]

NO_CREATE = 'The record is new, and the mapping cannot create one. Add "create" to its execution.'
NO_UPDATE = (
    'The target has this record already, and the mapping cannot update it. Add "update" to its execution, '
    'or "only": "create" to leave such records alone.'
)
NO_ID = (
    'The record\'s id at the target is not known, and "update" needs it. Add "find" to the execution, then '
    "run `crossdock ledger forget` for this key, so that the record is looked up."
)
MEND_OR_ACCEPT = (
    "Correct the value, or discard this dead letter to accept what is stored. If the API may always change such a "
    "field, name it in execution.unchecked."
)
ACCEPTED = 202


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
        self._search = Search(client, execution, execution.find) if execution.find else None
        self.timeout, self.can_find, self.is_idempotent = client.timeout, bool(execution.find), execution.idempotent
        self.search = execution.find and f"{execution.find} {execution.found_id} {execution.match}"

    async def find(self, records: Sequence[Outgoing]) -> list[Sequence[Held]]:
        [record] = records
        assert self._search
        return [await self._search.hits(record.key, record.payload)]

    async def check(self, records: Sequence[Outgoing], creates: bool) -> list[None]:
        [record] = records
        if creates:
            self._create_request(record)
        else:
            await self._is_at_its_id(record, self._update_request(record))
        return [None]

    async def create(self, records: Sequence[Outgoing]) -> list[Held]:
        [record] = records
        request = self._create_request(record)
        reply = await send_write(self._client, request, self._execution.success, self._id_path)
        text = json_in(reply)
        target_id = hits.id_at(text, self._id_path) or hits.id_in_location(reply)
        if target_id is None and self._execution.needs_id:
            raise InDoubtError(
                f"The record may have been created, but its id is not known. {self._why_no_id(request, reply)}"
            )
        return [self._checked(record.payload, record.payload, target_id, reply, self._shown(record.payload, reply))]

    def _create_request(self, record: Outgoing) -> Request:
        if not self._execution.create:
            raise PermanentError(NO_CREATE)
        headers = {"idempotency-key": record.idempotency_key}
        return carrying(filled(self._execution.create, _values(record)), record.payload, headers)

    def _why_no_id(self, request: Request, reply: Reply) -> str:
        try:
            return str(Document.of(self._client, request, reply).lacks("id", self._id_path, "createdId"))
        except CrossdockError as error:
            return f'It is read from the reply, at "createdId". {error}'

    async def update(self, records: Sequence[Outgoing]) -> list[Held]:
        [record] = records
        request = self._update_request(record)
        is_there = await self._is_at_its_id(record, request)
        try:
            reply = await send_write(self._client, request, self._execution.success, self._id_path)
        except (RejectedError, WebPageError) as error:
            if error.status not in NOT_FOUND:
                raise
            raise await self._not_found(record, error, is_there) from None
        sent = without(record.payload, self._execution.create_only or ())
        # An update that leaves a field out has not mended it.
        expected = record.payload if record.is_altered else sent
        if self._alterations(expected, shown := self._shown(sent, reply)):
            shown = await self._confirmed(sent, request)
        target_id = record.target_id or hits.id_at(json_in(reply), self._id_path)
        return [self._checked(record.payload, expected, target_id, reply, shown)]

    def _shown(self, sent: Payload, reply: Reply) -> Payload | None:
        """The record as a reply shows it. One that has only been accepted is not stored yet."""
        return None if reply.status == ACCEPTED else record_in(rawjson.value_at(json_in(reply)), sent, self._id_path)

    def _alterations(self, expected: Payload, shown: Payload | None) -> list[Difference]:
        return alterations(without(expected, self._execution.unchecked or ()), shown, self._id_path) if shown else []

    def _checked(
        self, payload: Payload, expected: Payload, target_id: str | None, reply: Reply, shown: Payload | None
    ) -> Held:
        """The answer to a write. It raises where the record shows something else than is expected."""
        response = rawjson.value_at(json_in(reply))
        if error := altered(self._alterations(expected, shown), target_id, MEND_OR_ACCEPT):
            error.record = response
            raise error
        differing = {each.path for each in alterations(payload, shown, self._id_path)} if shown else set()
        is_renamed = not differing.isdisjoint((*self._execution.sought, *(self._execution.match or ())))
        return (Renamed if is_renamed else Held)(target_id, response)

    async def _confirmed(self, sent: Payload, update: Request) -> Payload | None:
        """Looks at the record once more, since some APIs answer an update with the record as it was before.

        Where it cannot be read at the update's address, the answer to a second, equal update shows it.
        """
        try:
            if names(self._execution.update):
                with suppress(PermanentError, WebPageError):
                    reply = await self._client.send(replace(update, method="GET", body=None, writes=False))
                    if shown := self._shown(sent, reply):
                        return shown
            return self._shown(sent, await send_write(self._client, update, self._execution.success, self._id_path))
        except (AwayError, InDoubtError, ThrottledError):
            raise
        except CrossdockError as error:  # Any other error would say that the update has had no effect.
            raise InDoubtError(f"The record was updated, but what is stored could not be confirmed. {error}") from error

    def _update_request(self, record: Outgoing) -> Request:
        if not self._execution.update:
            raise PermanentError(NO_UPDATE)
        if record.target_id is None and TARGET_ID in names(self._execution.update):
            raise PermanentError(NO_ID)
        changes = without(record.payload, self._execution.create_only or ())
        return carrying(filled(self._execution.update, _values(record)), changes)

    async def _is_at_its_id(self, record: Outgoing, update: Request) -> bool | None:
        """Raises where the id has become another record's. None where the target was not asked.

        A search may lag, or hide records that are switched off, so a miss is checked at the update's own address.
        """
        if not self._search or record.known_as is None or TARGET_ID not in names(self._execution.update):
            return None
        if is_found := await self._is_found(record):
            return is_found
        try:
            shown = await Document.get(self._client, replace(update, method="GET", body=None, writes=False))
        except (PermanentError, WebPageError):
            return is_found
        forms = [self._search.sought(record.key, each) for each in self._forms(record)]
        if (is_ours := hits.shows_any(shown, self._id_path, forms)) is False:
            raise PresumedGoneError(f"The id {record.target_id} now belongs to another record.", was_searched=True)
        return is_ours or is_found

    async def _is_found(self, record: Outgoing) -> bool | None:
        """Whether a search shows the record, under its id if that is known. None where there can be no search."""
        if not self._search or not (forms := self._forms(record)):
            return None
        for form in forms:
            if any(record.target_id in (None, hit.target_id) for hit in await self._search.hits(record.key, form)):
                return True
        return False

    def _forms(self, record: Outgoing) -> list[dict[str, Any]]:
        """The payloads that a search may find the record by: as it was last delivered, and as it is now."""
        needed = [*self._execution.sought, *(self._execution.match or ())]
        earlier = {**record.payload, **(record.known_as or {})}
        is_renamed = any(key_part(earlier, path) != key_part(record.payload, path) for path in needed)
        forms = [earlier, record.payload] if is_renamed else [earlier]
        return [form for form in forms if all(key_part(form, path) not in (None, "") for path in needed)]

    async def _not_found(self, record: Outgoing, error: CrossdockError, is_there: bool | None) -> CrossdockError:
        """What an update's 404 means. By itself it may be a wrong route, or a gateway's page."""
        is_there = await self._is_found(record) if is_there is None else is_there
        if isinstance(error, NoRouteError) or (isinstance(error, WebPageError) and is_there is not False):
            return error
        if is_there:
            return PermanentError(f'{error} Yet the target has this record. Correct "update".')
        create, update = self._execution.create, self._execution.update
        is_route_known = bool(create and update and collection_path(create) == collection_path(update))
        return PresumedGoneError(
            str(error), was_searched=is_there is False, is_route_known=is_route_known and is_there is None
        )


def _values(record: Outgoing) -> dict[str, Any]:
    return {**record.payload, KEY: record.key, TARGET_ID: record.target_id}
