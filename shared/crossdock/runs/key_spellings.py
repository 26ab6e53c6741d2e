"""Stops a delivered record from passing for a new one when its key comes as a fraction, such as 1001.0 for 1001."""

import re
from collections.abc import Sequence

from crossdock.runs.deciding import has_record
from crossdock.runs.dedupe import Sifted
from crossdock.runs.step import Scope, Step
from crossdock.store import ledger
from crossdock.store.database import Db

WHOLE_FRACTION = re.compile(r"(-?\d+)\.0+", re.ASCII)


async def reject_respelled(db: Db, step: Step, scope: Scope, records: Sequence[Sifted]) -> None:
    """Gives an error to each such record, unless the target can be searched for it or a user has named its letter."""
    suspects = [it for it in records if it.key and ".0" in it.key and not it.error]
    if not suspects or scope.named or {"find", "match"} & (step.mapping.execution or {}).keys():
        return
    pairs = [(it, found[0], found[1]) for it in suspects if (found := WHOLE_FRACTION.fullmatch(it.key or ""))]
    entries = await ledger.look_up(db, step.lane_id, [key for _, *keys in pairs for key in keys])
    delivered = {key for key, entry in entries.items() if has_record(entry)}
    for record, key, whole in pairs:
        if whole in delivered and key not in delivered:
            record.error = (
                f"The key {key} is new, but {whole} has been delivered, which may be the same record. Have the source "
                "give whole numbers, and discard this dead letter. If it is another record, replay it by its --id."
            )
