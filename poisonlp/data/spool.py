"""Numbered lists of items, kept in memory or in a temporary folder."""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from poisonlp.errors import InputError


class Spool:
    def __init__(self, on_disk: bool) -> None:
        self._folder = TemporaryDirectory(prefix="poisonlp-") if on_disk else None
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
                self._lists[key].append(file.tell())
                pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; set TMPDIR to a folder with more room") from error

    def read(self, key: int) -> list[Any]:
        if self._folder is None or key not in self._lists:
            return self._lists.get(key, [])
        with Path(self._folder.name, str(key)).open("rb") as file:
            return [pickle.load(file) for _ in self._lists[key]]

    def pop(self, key: int) -> list[Any]:
        items = self.read(key)
        del self._lists[key]
        if self._folder is not None:
            Path(self._folder.name, str(key)).unlink()
        return items

    def __iter__(self) -> Iterator[Any]:
        for key in self.numbers():
            yield from self.read(key)
