"""The flatfile connector, driven through its protocols as the workers drive it."""

import asyncio
from datetime import datetime
from pathlib import Path

from crossdock import exactjson
from crossdock.checking import parse
from crossdock.connectors.flatfile import connector
from crossdock.connectors.writing import Delivery

AB = {"a": None, "b": None}


class Drop:
    def __init__(self, folder, shape=AB, execution=None, step=1, **profile):
        profile = {"connector": "flatfile", "outputDirectory": str(folder), "filenamePattern": "out", **profile}
        execution = parse(connector.target.execution, execution or {})
        assert execution.problems(shape) == []
        delivery = Delivery("0123456789", datetime.fromisoformat("2026-03-15T23:30-02:00"), "item", shape, step)
        self.target = connector.target.make(parse(connector.profile, profile), execution, delivery)
        self.path = Path("/", self.target.file.split("/", 3)[3] if self.target.is_remote else self.target.file)

    def append(self, *payloads, write=True):
        async def work():
            async with self.target.open() as file:
                draft = await file.draft(payloads)
                if write and len(draft.refused) < len(payloads):
                    await file.append(draft)
                return draft

        return asyncio.run(work())

    def repair(self, draft):
        return asyncio.run(self.target.repair(self.target.file, draft.intent))

    def after(self, *payloads):
        self.append(*payloads)
        return self.path.read_bytes()

    def seal(self):
        return exactjson.decode(exactjson.encode(asyncio.run(self.target.seal(self.target.file))))

    def reveal(self, seal, records=1):
        return asyncio.run(self.target.reveal(self.target.file, seal, records))


def names(folder):
    return sorted(path.name for path in folder.iterdir())
