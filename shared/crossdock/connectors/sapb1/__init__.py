"""SAP Business One as a source, as a target, and for writeback."""

from crossdock.connectors.protocols import Connector
from crossdock.connectors.sapb1.probing import probe
from crossdock.connectors.sapb1.profile import SapProfile

connector = Connector(SapProfile, probe)
