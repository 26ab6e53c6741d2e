"""PostgreSQL, over asyncpg. The server itself writes and parses rows as JSON."""

from crossdock.connectors.database.postgresql.destination import open_destination
from crossdock.connectors.database.postgresql.reader import open_reader
from crossdock.connectors.database.postgresql.session import probe
from crossdock.connectors.database.postgresql.tables import describe_table

__all__ = ["describe_table", "open_destination", "open_reader", "probe"]
