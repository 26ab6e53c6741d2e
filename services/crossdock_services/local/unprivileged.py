"""PostgreSQL refuses to run as root, and no other user can enter root's folders. Two ways round both."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from crossdock.errors import CrossdockError

NOBODY = 65534


@dataclass(frozen=True)
class Identity:
    """`wrapper` goes before a command to run it as this identity, whose files belong to `owner`."""

    wrapper: tuple[str, ...]
    owner: int

    def take(self, folder: Path) -> None:
        """The folder itself changes hands last, so an interrupted change is taken up again."""
        if folder.stat().st_uid != self.owner:
            for path in (*folder.rglob("*"), folder):
                os.chown(path, self.owner, -1, follow_symlinks=False)

    def can_use(self, program: Path, folder: Path) -> bool:
        check: list[str | Path] = ["/bin/sh", "-c", 'test -w "$1" && "$0" --version', program, folder]
        try:
            return subprocess.run([*self.wrapper, *check], capture_output=True).returncode == 0
        except FileNotFoundError:
            return False


# Inside a user namespace with no mapping, root reads as nobody, yet still owns its files.
IN_NAMESPACE = Identity(("unshare", "--user"), owner=0)

# Containers forbid namespaces, but let nobody keep root's right to enter any folder.
# Without no_setuid_fixup, access(2) ignores that right, and initdb would not find its server.
AS_NOBODY = Identity(
    (
        "setpriv",
        f"--reuid={NOBODY}",
        f"--regid={NOBODY}",
        "--clear-groups",
        "--securebits=+no_setuid_fixup",
        "--inh-caps=+dac_override",
        "--ambient-caps=+dac_override",
    ),
    owner=NOBODY,
)


def identity_for(program: Path, folder: Path) -> Identity:
    """An identity other than root's that can run the program and write in the folder."""
    if os.geteuid() != 0:
        return Identity((), os.geteuid())
    for identity in (IN_NAMESPACE, AS_NOBODY):
        if identity.can_use(program, folder):
            return identity
    raise CrossdockError(
        f"PostgreSQL does not run as root, and neither `unshare --user` nor `setpriv` could run {program} "
        "as another user. Run Crossdock as an ordinary user, install util-linux, "
        "or set CROSSDOCK_DATABASE_URL to use your own PostgreSQL."
    )
