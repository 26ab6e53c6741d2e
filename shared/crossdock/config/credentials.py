"""Credentials: which keys hold them, how they are encrypted, and how `secret:NAME` is filled."""

import base64
import hashlib
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, get_args, get_origin

from cryptography.fernet import Fernet, InvalidToken
from pydantic import BaseModel, SecretStr

from crossdock import exactjson
from crossdock.config.models import Document, Job, Kind
from crossdock.connectors.registry import find_connector
from crossdock.errors import CrossdockError, PermanentError
from crossdock.mapping import paths
from crossdock.settings import Settings

PREFIX = "secret:"
HIDDEN = "***"
SECRET_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")
KEY_FILE = "encryption.key"


def secret_name(value: object) -> str | None:
    return value.removeprefix(PREFIX) if isinstance(value, str) and value.startswith(PREFIX) else None


def split_credentials(document: Document, kind: Kind = "profile") -> tuple[Document, Document]:
    """What anyone may see, with HIDDEN in the place of each credential, and the credentials by their paths."""
    credentials: Document = {}

    def hide(path: str, value: Any) -> str:
        credentials[path] = value
        return HIDDEN

    return replace_credentials(document, hide, kind), credentials


def with_credentials(document: Document, credentials: Document) -> Document:
    def filled(value: Any, steps: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {key: filled(inner, (*steps, key)) for key, inner in value.items()}
        if isinstance(value, list):
            return [filled(inner, (*steps, str(index))) for index, inner in enumerate(value)]
        return credentials.get(paths.join(steps), value)

    whole: Document = filled(document, ())
    return whole


def replace_credentials(document: Document, replacement: Callable[[str, Any], str], kind: Kind = "profile") -> Document:
    """`replacement` takes a credential's path and value. A secret:NAME is no credential, and stays."""

    def replaced(value: Any, kinds: list[Any], steps: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {key: replaced(inner, _members(kinds, key), (*steps, key)) for key, inner in value.items()}
        if isinstance(value, list):
            return [replaced(inner, kinds, (*steps, str(index))) for index, inner in enumerate(value)]
        if value is None or secret_name(value) is not None or not any(map(_holds_secret, kinds)):
            return value
        return replacement(paths.join(steps), value)

    if kind == "mapping":
        return document
    whole: Document = replaced(document, [Job if kind == "job" else find_connector(document["connector"]).profile], ())
    return whole


def _members(kinds: Iterable[Any], key: str) -> list[Any]:
    """The types that this key can have in an object of any of these types."""
    found = []
    for kind in kinds:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            found += [field.annotation for name, field in kind.model_fields.items() if key == (field.alias or name)]
        else:
            found += get_args(kind)[1:] if get_origin(kind) is dict else _members(get_args(kind), key)
    return found


def _holds_secret(kind: Any) -> bool:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return any(_holds_secret(field.annotation) for field in kind.model_fields.values())
    return kind is SecretStr or any(map(_holds_secret, get_args(kind)))


def secret_names(value: Any, steps: tuple[str, ...] = ()) -> dict[tuple[str, ...], str]:
    """Each secret:NAME, by its place."""
    if isinstance(value, dict):
        return {at: name for key, inner in value.items() for at, name in secret_names(inner, (*steps, key)).items()}
    return {} if (name := secret_name(value)) is None else {steps: name}


def with_secrets(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: with_secrets(inner, folder) for key, inner in value.items()}
    if isinstance(value, list):
        return [with_secrets(inner, folder) for inner in value]
    if (name := secret_name(value)) is None:
        return value
    try:
        return (folder / name).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise PermanentError(
            f"secret:{name} cannot be read from {folder / name}: {cause}. "
            "Put the file there, or set CROSSDOCK_SECRETS_DIR for the workers."
        ) from None


class Vault:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def seal(self, credentials: Document) -> bytes | None:
        return self._cipher.encrypt(exactjson.encode(credentials)) if credentials else None

    def open(self, sealed: bytes | None, name: str, kind: Kind = "profile") -> Document:
        try:
            return exactjson.decode(self._cipher.decrypt(sealed)) if sealed else {}
        except InvalidToken:
            raise PermanentError(
                f'The credentials of the {kind} "{name}" were encrypted with another key. Give every '
                f"worker and command the same CROSSDOCK_ENCRYPTION_KEY, or apply the {kind} again."
            ) from None

    @cached_property
    def _cipher(self) -> Fernet:
        given = self._settings.encryption_key
        phrase = os.fsencode(given.get_secret_value()) if given else _generated_key(self._settings.home)
        key = hashlib.pbkdf2_hmac("sha256", phrase.strip(), b"crossdock credentials", 200_000)
        return Fernet(base64.urlsafe_b64encode(key))


def _generated_key(home: Path) -> bytes:
    path = home / KEY_FILE
    try:
        if not path.exists():
            _generate(path)
        return path.read_bytes()
    except OSError as error:
        raise CrossdockError(
            f"The encryption key {path} cannot be used: {error.strerror}. "
            "Set CROSSDOCK_ENCRYPTION_KEY, or set CROSSDOCK_HOME to a folder of your own."
        ) from None


def _generate(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secrets.token_urlsafe(32) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # Of several processes, the first to link its key wins.
            os.link(draft.name, path)
