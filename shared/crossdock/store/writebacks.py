"""The ledger's column owed, for writebacks that are put off."""

from collections.abc import Mapping

from crossdock.store.database import Db


async def keep_owed(db: Db, lane: int, debts: Mapping[str, str]) -> None:
    """Replaces what each key is owed, unless that has been paid."""
    await db.execute(
        """update ledger set owed = new.owed from unnest($2::text[], $3::text[]) as new(key, owed)
           where lane_id = $1 and ledger.key = any($2) and ledger.key = new.key and ledger.owed is not null""",
        lane,
        list(debts),
        list(debts.values()),
    )
