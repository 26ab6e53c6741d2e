"""Programs from conda-forge, downloaded once into the user's cache folder."""

import asyncio
import fcntl
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from crossdock.errors import CrossdockError

CHANNEL = "conda-forge"


@dataclass(frozen=True)
class Program:
    """The newest release of a package within one series, with the libraries that it needs."""

    package: str
    series: str

    def __str__(self) -> str:
        return f"{self.package} {self.series}"

    @property
    def prefix(self) -> Path:
        return _cache() / f"{self.package}-{self.series}"

    @property
    def receipt(self) -> Path:
        """Written last. A prefix cannot be built elsewhere and renamed, since its files hold its path."""
        return self.prefix / "installed"


def install(programs: Iterable[Program], say: Callable[[str], None]) -> None:
    """Downloads those that the cache lacks. With none lacking, it needs neither network nor write access."""
    try:
        if missing := _missing(programs):
            _install_in_turn(missing, say)
    except OSError as error:
        raise CrossdockError(
            f"Cannot install programs in {_cache()}: {error.strerror}. "
            "Make room there, or set XDG_CACHE_HOME to a folder that you can write."
        ) from None


def _cache() -> Path:
    return user_cache_path("crossdock").absolute() / "programs"


def _missing(programs: Iterable[Program]) -> list[Program]:
    return [program for program in programs if not program.receipt.exists()]


def _install_in_turn(programs: list[Program], say: Callable[[str], None]) -> None:
    _cache().mkdir(parents=True, exist_ok=True)
    with (_cache() / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another Crossdock to finish its download…")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if programs := _missing(programs):
            say(f"Downloading {_listed(programs)} from {CHANNEL} into {_cache()} (once)…")
            _install_afresh(programs)


def _install_afresh(programs: list[Program]) -> None:
    downloads = _cache() / "downloads"
    for leftover in (downloads, *(program.prefix for program in programs)):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        asyncio.run(_download(programs, downloads))
    except Exception as error:  # rattler's errors share no base class
        raise CrossdockError(
            f"Could not download {_listed(programs)} from {CHANNEL}: {_cause(error)}\n"
            "Check the network (HTTPS_PROXY names a proxy) and the free disk space, then try again. "
            "Or set CROSSDOCK_DATABASE_URL and CROSSDOCK_AMQP_URL to use your own servers."
        ) from None
    shutil.rmtree(downloads, ignore_errors=True)
    for program in programs:
        program.receipt.touch()


async def _download(programs: list[Program], downloads: Path) -> None:
    import rattler  # large, and needed on the first start only
    from rattler.networking import RetryMiddleware

    client = rattler.Client([RetryMiddleware(2)])
    gateway = rattler.Gateway(cache_dir=downloads / "index", client=client)
    machine = rattler.VirtualPackage.detect()
    installs = []
    for program in programs:
        records = await rattler.solve([CHANNEL], [f"{program}.*"], gateway=gateway, virtual_packages=machine)
        installs.append(partial(rattler.install, records, program.prefix, downloads / program.prefix.name))
    running = (start(show_progress=False, client=client) for start in installs)
    # Each runs to its end, so that nothing writes to the cache once its lock is free.
    for outcome in await asyncio.gather(*running, return_exceptions=True):
        if outcome:
            raise outcome


def _listed(programs: list[Program]) -> str:
    return " and ".join(map(str, programs))


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:600]
