"""Numbered lists of items, kept in memory or in a temporary folder.

On disk, an item's arrays are stored apart from its pickle and are mapped back, not copied. So a pass over a
streamed log reads only the columns that it uses.
"""

import mmap
import pickle
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np

from poisonlp.errors import InputError

# An array must start at a multiple of its items' size.
_ALIGNMENT = 16


class Spool:
    def __init__(self, on_disk: bool) -> None:
        self._folder = TemporaryDirectory(prefix="poisonlp-", ignore_cleanup_errors=True) if on_disk else None
        self._lists: dict[int, list[Any]] = defaultdict(list)

    @property
    def on_disk(self) -> bool:
        return self._folder is not None

    def numbers(self) -> list[int]:
        return sorted(self._lists)

    def append(self, key: int, item: Any) -> None:
        if self._folder is None:
            self._lists[key].append(item)
            return
        path = Path(self._folder.name, str(key))
        try:
            with path.open("ab") as file:
                self._lists[key].append(_dump(item, file))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; set TMPDIR to a folder with more room") from error

    def read(self, key: int) -> list[Any]:
        if self._folder is None or key not in self._lists:
            return self._lists.get(key, [])
        with Path(self._folder.name, str(key)).open("rb") as file:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return [_load(data, spans) for spans in self._lists[key]]

    def pop(self, key: int) -> list[Any]:
        if self._folder is None:
            return self._lists.pop(key)
        # Windows does not remove a file that is mapped, so this one is read.
        path = Path(self._folder.name, str(key))
        data = np.fromfile(path, np.uint8).data
        path.unlink()
        return [_load(data, spans) for spans in self._lists.pop(key)]

    def __iter__(self) -> Iterator[Any]:
        for key in self.numbers():
            yield from self.read(key)


def _dump(item: Any, file: BinaryIO) -> list[slice]:
    """Append the item, and say where its pickle and then each of its arrays lie."""
    arrays: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(item, pickle.HIGHEST_PROTOCOL, buffer_callback=arrays.append)
    spans = []
    for piece in (memoryview(pickled), *(array.raw() for array in arrays)):
        file.write(bytes(-file.tell() % _ALIGNMENT))
        spans.append(slice(file.tell(), file.tell() + len(piece)))
        file.write(piece)
    return spans


def _load(data: memoryview, spans: list[slice]) -> Any:
    pickled, *arrays = (data[span] for span in spans)
    return pickle.loads(pickled, buffers=arrays)
