"""Decides for each record of a chunk whether it goes on, is rejected, or is nothing new."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, count, repeat

import asyncpg
import msgspec

from crossdock.connectors.reading import SourceRecord
from crossdock.connectors.scale import Mark
from crossdock.connectors.settings import Extraction
from crossdock.mapping.admission import are_flawless, body_flaw, key_flaw, not_unique
from crossdock.runs.step import Step
from crossdock.runs.watch import Watch
from crossdock.store import ledger, letters, seen
from crossdock.store.database import Db


class Sifted(msgspec.Struct, gc=False):
    index: int
    key: str | None
    source_hash: int
    body: bytes
    error: str | None
    duplicate: bool = False


@dataclass(frozen=True)
class Sieve:
    step: Step
    extraction: Extraction
    watch: Watch | None
    snapshot: int
    keys_are_unique: bool

    async def sift(
        self, db: Db, records: Sequence[SourceRecord], room: int | None
    ) -> tuple[list[Sifted], list[Mark | None]]:
        """Gives at most `room` records, and the cursor values as far as the read has got with them."""
        marks = self.watch.marks([each.cursor for each in records]) if self.watch else [None] * len(records)
        kept = self._all_examined(records)
        if self.watch and not self.watch.is_ordered:
            kept = list(compress(kept, self.watch.are_wanted(marks)))
        if not self.keys_are_unique:
            kept = await self._without_repeats(db, kept, marks)
        if self.watch and any(doubtful := self.watch.may_be_known(marks, is_limited=room is not None)):
            known = await self._known(db, [each for each in kept if doubtful[each.index]])
            kept = [each for each in kept if each.index not in known]
        if room and len(kept) >= room:
            return kept[:room], marks[: kept[room - 1].index + 1]
        return kept, marks

    def _all_examined(self, records: Sequence[SourceRecord]) -> list[Sifted]:
        keys, bodies = [each.key for each in records], [each.body for each in records]
        if any(each.error or each.stands_for for each in records) or not are_flawless(keys, bodies):
            return [self._examined(index, record) for index, record in enumerate(records)]
        return list(map(Sifted, count(), keys, ledger.content_hashes(bodies), bodies, repeat(None)))

    def _examined(self, index: int, record: SourceRecord) -> Sifted:
        key, body = record.key, record.body
        sifted = Sifted(
            index, key, record.stands_for or ledger.content_hash(body), body, record.error or body_flaw(body)
        )
        if sifted.error:  # It must not spoil its page.
            sifted.body = b"null"
        if flaw := key_flaw(key):
            sifted.key = None
            sifted.error = record.error or (
                f"The record's key ({', '.join(self.extraction.key)}) {flaw}. Correct it at the source, "
                "run the job again, and discard this dead letter."
            )
        return sifted

    async def _without_repeats(self, db: Db, sifted: list[Sifted], marks: Sequence[Mark | None]) -> list[Sifted]:
        """Drops a row that comes again as it was, and rejects one that comes again with other values."""
        firsts = {each.key: each.source_hash for each in reversed(sifted) if each.key is not None}
        earlier = await seen.note(db, self.step.id, self.snapshot, firsts)
        kept, here = [], set()
        for each in sifted:
            if each.key in earlier:
                source_hash, snapshot = earlier[each.key]
                if source_hash == each.source_hash:
                    continue
                is_same_view = snapshot == self.snapshot and (each.key in here or not self._drifts(marks[each.index]))
                if is_same_view or self.extraction.is_inbox or not self._may_have_changed(marks[each.index]):
                    each.duplicate, each.error = (
                        True,
                        not_unique(each.key, self.extraction.key, self.extraction.is_inbox),
                    )
            if each.key is not None and not each.duplicate:
                earlier[each.key] = each.source_hash, self.snapshot
                here.add(each.key)
            kept.append(each)
        return kept

    def _drifts(self, mark: Mark | None) -> bool:
        """Each page of an API is a view of its own, so a record that changes during the read can come again."""
        return bool(self.watch and not self.watch.is_ordered and not self.extraction.is_inbox and mark is not None)

    def _may_have_changed(self, mark: Mark | None) -> bool:
        return not self.watch or self.watch.may_have_changed_meanwhile(mark)

    async def _known(self, db: Db, doubtful: list[Sifted]) -> set[int]:
        """Those that an earlier run has dealt with just as they are now."""
        lane = self.step.lane_id
        entries = await ledger.look_up(db, lane, [it.key for it in doubtful if it.key and not it.duplicate])
        duplicates = await letters.known_duplicates(db, lane, [it.key for it in doubtful if it.key and it.duplicate])
        keyless = await letters.known_keyless(db, lane, [it.source_hash for it in doubtful if not it.key])

        def is_known(record: Sifted) -> bool:
            if not record.key:
                return record.source_hash in keyless
            if record.duplicate:
                return record.key in duplicates
            entry = entries.get(record.key)
            return bool(entry and entry["source_hash"] == record.source_hash and not _is_outrun(entry))

        return {each.index for each in doubtful if is_known(each)}


def _is_outrun(entry: asyncpg.Record) -> bool:
    """The target may hold a later version than the one that was settled."""
    return bool(entry["doubt_version"] > entry["version"])
