"""CSV and XML files as a target."""

from crossdock.connectors.flatfile.settings import FlatFileExecution, FlatFileProfile
from crossdock.connectors.flatfile.target import FlatFileTarget
from crossdock.connectors.protocols import Connector, Target

connector = Connector(FlatFileProfile, target=Target(FlatFileExecution, FlatFileTarget))
