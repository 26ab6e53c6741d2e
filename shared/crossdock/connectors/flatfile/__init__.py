"""CSV and XML files as a target."""

from crossdock.connectors.flatfile.settings import FlatFileExecution, FlatFileProfile
from crossdock.connectors.flatfile.target import FlatFileTarget, probe
from crossdock.connectors.protocols import Connector, FileTarget

connector = Connector(FlatFileProfile, probe, target=FileTarget(FlatFileExecution, FlatFileTarget))
