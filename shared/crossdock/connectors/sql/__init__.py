"""Databases as a source, as a target, and for writeback."""

from crossdock.connectors.database.opening import describe, open_reader, open_scribe, open_sink, probe
from crossdock.connectors.database.settings import SqlExecution, SqlExtraction, SqlProfile, SqlWriteback
from crossdock.connectors.protocols import Connector, Source, Target, Writer

connector = Connector(
    SqlProfile,
    probe,
    source=Source(SqlExtraction, open_reader, Writer(SqlWriteback, open_scribe), describe),
    target=Target(SqlExecution, open_sink),
)
