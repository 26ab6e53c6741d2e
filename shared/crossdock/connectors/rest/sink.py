"""Finds, creates and updates records through an API, with one request for each."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from crossdock.connectors.comparisons import Difference, altered
from crossdock.connectors.context import Context
from crossdock.connectors.http import rawjson, receipts
from crossdock.connectors.http.client import Client
from crossdock.connectors.http.documents import Document, json_in
from crossdock.connectors.http.messages import Reply, Request
from crossdock.connectors.http.refusals import NOT_FOUND, NoRouteError, RejectedError, WebPageError, landing_seconds
from crossdock.connectors.http.writes import send_write
from crossdock.connectors.matches import edited_identity
from crossdock.connectors.rest import hits
from crossdock.connectors.rest.alterations import alterations, is_respelled, record_in, repeats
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
ADDED_AGAIN = (
    "This API may add an update's lines to those that it has. Remove the extra ones at the target, name the list in "
    "execution.createOnly, and discard this dead letter. If such lines are right, name the list in execution.unchecked."
)
NOTHING_CHANGED = (
    "That reply says that no record was changed, and nothing shows the record to be there. If it has been deleted, run "
    '`crossdock ledger forget` for this key. If such a reply is no failure, say in "success" what a good one has.'
)
QUEUED = (
    "The create was accepted, but the id in its reply is that of a queued request. If it is the record's too, set "
    '"createdId".'
)
QUEUE_SECONDS = 600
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
        shown = self._shown(record.payload, reply)
        target_id = self._created_id(record.payload, reply, shown)
        if target_id is None and self._execution.needs_id:
            if hits.id_at(json_in(reply), self._id_path):
                raise InDoubtError(QUEUED, max(QUEUE_SECONDS, landing_seconds(self.timeout)))
            raise InDoubtError(
                f"The record may have been created, but its id is not known. {self._why_no_id(request, reply)}"
            )
        return [self._checked(record.payload, record.payload, target_id, reply, shown)]

    def _created_id(self, payload: Payload, reply: Reply, shown: Payload | None) -> str | None:
        """Unless `createdId` says so, an id that is evidently the request's own is not taken for the record's."""
        text = json_in(reply)
        if (found := hits.id_at(text, self._id_path)) is None:
            return hits.id_in_location(reply)
        if "created_id" in self._execution.model_fields_set:
            return found
        if hits.is_of_task(found, reply):
            return None
        for name in hits.RECORD_HOLDERS if shown and "id" not in payload else ():
            if rawjson.value_at(text, [name]) == shown and (inner := hits.id_at(text, [name, "id"])):
                return inner
        return found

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
        shown = self._shown(sent, reply)
        if not shown and not self._execution.success and receipts.counts_nothing(json_in(reply), request.body or b""):
            shown = await self._read(sent, request)
            if not shown and not is_there and not await self._is_found(record):
                raise PermanentError(f"{self._client.told(request, reply)} {NOTHING_CHANGED}")
        elif self._alterations(expected, shown) or self._repeats(sent, shown):
            shown = await self._confirmed(sent, request, shown)
        target_id = record.target_id or hits.id_at(json_in(reply), self._id_path)
        return [self._checked(record.payload, expected, target_id, reply, shown, self._repeats(sent, shown))]

    def _shown(self, sent: Payload, reply: Reply) -> Payload | None:
        """The record as a reply shows it. One that has only been accepted is not stored yet."""
        return None if reply.status == ACCEPTED else record_in(rawjson.value_at(json_in(reply)), sent, self._id_path)

    def _alterations(self, expected: Payload, shown: Payload | None) -> list[Difference]:
        found = alterations(without(expected, self._execution.unchecked or ()), shown, self._id_path) if shown else []
        return [each for each in found if not is_respelled(each)]

    def _repeats(self, sent: Payload, shown: Payload | None) -> list[Difference]:
        return list(repeats(without(sent, self._execution.unchecked or ()), shown)) if shown else []

    def _checked(
        self,
        payload: Payload,
        expected: Payload,
        target_id: str | None,
        reply: Reply,
        shown: Payload | None,
        repeated: Sequence[Difference] = (),
    ) -> Held:
        """The answer to a write. It raises where the record shows something else than is expected."""
        response = rawjson.value_at(json_in(reply))
        fix = ADDED_AGAIN if repeated else MEND_OR_ACCEPT
        if error := altered([*repeated, *self._alterations(expected, shown)], target_id, fix):
            error.record = response
            raise error
        differing = {each.path for each in alterations(payload, shown, self._id_path)} if shown else set()
        is_renamed = not differing.isdisjoint((*self._execution.sought, *(self._execution.match or ())))
        return (Renamed if is_renamed else Held)(target_id, response)

    async def _read(self, sent: Payload, update: Request) -> Payload | None:
        """The record as a GET at the update's address shows it, where that address is the record's own."""
        if names(self._execution.update):
            with suppress(PermanentError, WebPageError):
                reply = await self._client.send(replace(update, method="GET", body=None, writes=False))
                return self._shown(sent, reply)
        return None

    async def _confirmed(self, sent: Payload, update: Request, answered: Payload | None) -> Payload | None:
        """Looks at the record once more, since some APIs answer an update with the record as it was before.

        Where it cannot be read at the update's address, the answer to a second, equal update shows it.
        """
        try:
            if shown := await self._read(sent, update):
                return shown
            if self._repeats(sent, answered):  # A second update would add the lines a third time.
                return answered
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
        if is_found is False and shown.text.startswith(b"[") and hits.is_blank(shown.text):
            # The address is a filter, as in PostgREST, and an update of no rows would succeed.
            raise PresumedGoneError(f"The target has no record with the id {record.target_id}.", was_searched=True)
        forms = [self._search.sought(record.key, each) for each in self._forms(record)]
        if (is_ours := hits.shows_any(shown, self._id_path, forms)) is False:
            held = record_in(rawjson.value_at(shown.text), record.payload, self._id_path) or {}
            if error := edited_identity(record.payload, held, record.known_as, record.target_id):
                raise error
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
