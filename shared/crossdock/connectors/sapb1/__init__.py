"""SAP Business One as a source, as a target, and for writeback."""

from crossdock.connectors.defaults import Shipped
from crossdock.connectors.protocols import Connector, Source
from crossdock.connectors.sapb1.probing import probe
from crossdock.connectors.sapb1.profile import SapProfile
from crossdock.connectors.sapb1.reading.reader import open_reader
from crossdock.connectors.sapb1.reading.settings import SapExtraction

connector = Connector(
    SapProfile, probe, source=Source(SapExtraction, open_reader, defaults=Shipped(__package__, "source"))
)
