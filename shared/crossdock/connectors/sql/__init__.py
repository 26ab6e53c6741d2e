"""Databases as a source."""

from crossdock.connectors.protocols import Connector, Source
from crossdock.connectors.sql.reader import open_reader
from crossdock.connectors.sql.session import probe
from crossdock.connectors.sql.settings import SqlExtraction, SqlProfile
from crossdock.connectors.sql.tables import describe_table

connector = Connector(SqlProfile, probe, source=Source(SqlExtraction, open_reader, describe=describe_table))
