"""Collects a reply's body, and unpacks no more of it than the limit allows."""

import zlib

from crossdock.errors import PermanentError, TransientError

GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
BARE_DEFLATE = -zlib.MAX_WBITS


def too_large() -> PermanentError:
    return PermanentError("is larger than the limit of 64 MiB. Ask for smaller pages or fewer fields.")


class Body:
    """httpx would unpack each piece whole, and 64 KiB can hold a thousand times that."""

    def __init__(self, encoding: str, limit: int) -> None:
        self.content = bytearray()
        self._encoding, self._limit = encoding.strip().lower(), limit
        self._unpacker: zlib._Decompress | None = None

    def add(self, piece: bytes) -> None:
        if self._encoding in ("gzip", "x-gzip", "deflate"):
            self._unpack(piece)
        elif self._encoding in ("br", "zstd", "compress"):
            raise PermanentError(f"is packed as {self._encoding}. Take Accept-Encoding out of the profile's headers.")
        else:
            self.content += piece
        if len(self.content) > self._limit:
            raise too_large()

    def end(self) -> None:
        if self._unpacker and not self._unpacker.eof:
            raise TransientError("ends in the middle of its packed data.")

    def _unpack(self, piece: bytes) -> None:
        while piece and (room := self._limit + 1 - len(self.content)) > 0:
            if not self._unpacker or self._unpacker.eof:
                is_bare = self._encoding == "deflate" and piece[0] & 0x0F != zlib.DEFLATED
                self._unpacker = zlib.decompressobj(BARE_DEFLATE if is_bare else GZIP_OR_ZLIB)
            try:
                self.content += self._unpacker.decompress(piece, room)
            except zlib.error:
                raise TransientError(f"is not the {self._encoding} data that it claims to be.") from None
            piece = self._unpacker.unused_data
