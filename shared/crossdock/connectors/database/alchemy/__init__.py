"""MySQL, MariaDB, SQLite and SQL Server, over SQLAlchemy and blocking drivers."""

from crossdock.connectors.database.alchemy.catalog import describe_table, probe
from crossdock.connectors.database.alchemy.destination import open_destination
from crossdock.connectors.database.alchemy.reader import open_reader

__all__ = ["describe_table", "open_destination", "open_reader", "probe"]
