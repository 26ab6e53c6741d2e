"""Files, on this machine or over SFTP, as a source and as a target."""

from contextlib import closing

from crossdock.connectors.context import Context
from crossdock.connectors.flatfile.disks import blocking, check_folder, connect
from crossdock.connectors.flatfile.pickup import still_there
from crossdock.connectors.flatfile.settings import FlatFileExecution, FlatFileProfile
from crossdock.connectors.flatfile.source.reader import open_reader
from crossdock.connectors.flatfile.source.settings import FlatFileExtraction
from crossdock.connectors.flatfile.target import FlatFileTarget
from crossdock.connectors.protocols import Connector, FileTarget, Pickup, Source


async def probe(profile: FlatFileProfile, context: Context) -> str:
    def look() -> str:
        found = []
        with closing(connect(profile.sftp)) as disk:
            if folder := profile.input_directory:
                check_folder(disk, "input", folder)
                disk.entries(folder)
                found.append(f"The input directory {disk.address}{folder} is there and readable.")
            if folder := profile.output_directory:
                check_folder(disk, "output", folder)
                found.append(f"The output directory {disk.address}{folder} is there and writable.")
        return " ".join(found)

    await context.pace()
    return await blocking("read", profile.input_directory or profile.directory("output"), look)


connector = Connector(
    FlatFileProfile,
    probe,
    Source(FlatFileExtraction, open_reader),
    FileTarget(FlatFileExecution, FlatFileTarget, pickup=Pickup(lambda profile: profile.pickup_within, still_there)),
)
