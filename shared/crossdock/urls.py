"""Server addresses, which hold passwords and so are never shown as they are."""

import re
from urllib.parse import urlsplit

MALFORMED = (
    "cannot be read as a URL. Write it as scheme://user:password@host:port/name, and percent-encode "
    "any of @ : / ? # [ ] in the user or password (@ is %40)."
)


def is_well_formed(url: str) -> bool:
    """A password with a raw delimiter would be taken for a host or a port, and quoted in errors."""
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        return False
    stray = parts.path + parts.fragment + parts.query.partition("=")[0]
    return parts.netloc.count("@") <= 1 and "@" not in stray


def place(url: str) -> str:
    """Host, port and name."""
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2] + parts.path


def masked(url: str) -> str:
    url = re.sub(r"^(\w+://[^:/@]*:)[^/]*@", r"\1***@", url)
    return re.sub(r"([?&]\w*password=)[^&]*", r"\1***", url)
