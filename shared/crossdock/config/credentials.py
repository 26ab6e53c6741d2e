"""Credentials: which keys hold them, how they are encrypted, and how `secret:NAME` is filled."""

import base64
import hashlib
import os
import re
import secrets
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from cryptography.fernet import Fernet, InvalidToken
from pydantic import SecretStr

from crossdock import exactjson
from crossdock.config.models import Document
from crossdock.connectors.registry import find_connector
from crossdock.errors import CrossdockError, PermanentError
from crossdock.settings import Settings

PREFIX = "secret:"
SECRET_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")
KEY_FILE = "encryption.key"


def secret_name(value: object) -> str | None:
    return value.removeprefix(PREFIX) if isinstance(value, str) and value.startswith(PREFIX) else None


def credential_keys(profile: Document) -> list[str]:
    fields = find_connector(profile["connector"]).profile.model_fields
    return [field.alias or name for name, field in fields.items() if _is_secret(field.annotation)]


def split_credentials(profile: Document) -> tuple[Document, Document]:
    """What anyone may see, and the credentials."""
    keys = credential_keys(profile)
    hidden = {key: value for key, value in profile.items() if key in keys and secret_name(value) is None}
    return {key: value for key, value in profile.items() if key not in hidden}, hidden


def _is_secret(annotation: object) -> bool:
    return annotation is SecretStr or any(map(_is_secret, get_args(annotation)))


def with_secrets(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: with_secrets(inner, folder) for key, inner in value.items()}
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

    def open(self, sealed: bytes | None, profile: str) -> Document:
        try:
            return exactjson.decode(self._cipher.decrypt(sealed)) if sealed else {}
        except InvalidToken:
            raise PermanentError(
                f'The credentials of the profile "{profile}" were encrypted with another key. Give every '
                "worker and command the same CROSSDOCK_ENCRYPTION_KEY, or apply the profile again."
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
