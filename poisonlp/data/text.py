"""A text file as UTF-8 bytes, which polars can scan, and the way back to its own encoding."""

import codecs
import mmap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from poisonlp.files import decode

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Text:
    """source: the file itself if it is UTF-8, so that a large one is never held in memory."""

    source: Path | bytes
    encoding: str = "utf_8"

    @classmethod
    def open(cls, path: Path) -> Self:
        if _is_utf8(path):
            return cls(path.resolve())
        text, encoding = decode(path)
        return cls(text.encode(), encoding)

    @contextmanager
    def view(self) -> Iterator[bytes | mmap.mmap]:
        if isinstance(self.source, bytes):
            yield self.source
            return
        with self.source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data

    def save(self, pieces: Iterable[bytes | memoryview | mmap.mmap], path: Path) -> None:
        """Write UTF-8 pieces, each of whole characters, in the file's own encoding."""
        if self.encoding != "utf_8":
            pieces = codecs.iterencode((str(piece, "utf-8") for piece in pieces), self.encoding)
        with path.open("wb") as file:
            file.writelines(pieces)


def _is_utf8(path: Path) -> bool:
    with path.open("rb") as file:
        # UTF-16 without a mark is valid UTF-8, but full of zero bytes.
        if b"\0" in file.peek():
            return False
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while block := file.read(_BLOCK):
                decoder.decode(block)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
    return True
