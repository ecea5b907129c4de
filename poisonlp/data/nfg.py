"""Gambit's strategic-form files, as a table with one row for each strategy profile.

The file lists either every payoff, or outcomes and then each profile's outcome number. In both, the first
player's strategy varies fastest.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from poisonlp.arrays import Floats
from poisonlp.data.patch import Patch
from poisonlp.data.table import Table, distinct
from poisonlp.errors import InputError
from poisonlp.files import read_text

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}"]|[^\s{}",]+', re.DOTALL)
_NUMBER = re.compile(r"[+-]?(?:\d+/\d+|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)", re.ASCII)


@dataclass(frozen=True, eq=False)
class Payoffs(Table):
    """A game known exactly, rather than sampled."""

    @staticmethod
    def tabulate(payoffs: Floats, players: Sequence[str], actions: Sequence[Sequence[str]]) -> pl.DataFrame:
        """A wide table of payoffs (profiles, n). Its Enum columns keep the actions in their order."""
        players = distinct(players)
        frame, profiles, stride = {}, np.arange(len(payoffs)), 1
        for player, names in zip(players, map(distinct, actions), strict=True):
            played = profiles // stride % len(names)
            frame[f"action_{player}"] = pl.Series(names, dtype=pl.Enum(names))[played]
            stride *= len(names)
        rewards = {f"reward_{player}": payoffs[:, index] for index, player in enumerate(players)}
        return pl.DataFrame(frame | rewards)


@dataclass(frozen=True, eq=False, kw_only=True)
class Nfg(Payoffs):
    """preamble: the text before the payoffs. tokens: each profile's payoffs as written.

    outcomes: each profile's outcome name, or None for a flat list.
    """

    preamble: str
    tokens: list[str]
    outcomes: list[str] | None

    @classmethod
    def open(cls, path: Path) -> Self:
        reader = _Reader(str(path), read_text(path))
        reader.expect("NFG", "a Gambit payoff table starts with NFG 1 R")
        reader.expect("1")
        reader.expect("D" if reader.next == "D" else "R")
        reader.string()
        players = reader.strings()
        reader.expect("{")
        actions = [reader.strings() if reader.next == "{" else reader.numbered() for _ in players]
        reader.expect("}")
        if reader.next.startswith('"'):
            reader.string()
        preamble, profiles = reader.consumed(), math.prod(map(len, actions))
        if reader.next == "{":
            outcomes, tokens = reader.outcomes(profiles, len(players))
        else:
            outcomes, tokens = None, reader.numbers(profiles * len(players))
        reader.expect("", "the file should end after the last profile")
        frame = cls.tabulate(
            np.reshape([_value(token) for token in tokens], (profiles, -1)),
            [name or str(number) for number, name in enumerate(players, 1)],
            [[name or str(number) for number, name in enumerate(names, 1)] for names in actions],
        )
        return cls(
            str(path), frame.lazy(), tuple(frame.columns), preamble=preamble, tokens=tokens, outcomes=outcomes
        )

    def place(self, row: int) -> str:
        return f"{self.name}, profile {self.row_number(row)}"

    def rewrite(self, patch: Patch, path: Path) -> list[str]:
        players = len(self.header) // 2
        tokens = np.array(self.tokens, object).reshape(-1, players)
        for name, values in zip(patch.columns, patch.values(0, len(tokens)).T, strict=True):
            edited = ~np.isnan(values)
            tokens[edited, self.header.index(name) - players] = [_spell(value) for value in values[edited]]
        _write(path, self.preamble, tokens.tolist(), self.outcomes)
        return []


def write_nfg(path: Path, payoffs: Floats, players: Sequence[str], actions: Sequence[Sequence[str]]) -> None:
    """payoffs: (A_1, ..., A_n, n)."""
    strategies = "\n".join(map(_group, actions))
    preamble = f'NFG 1 R {_quote(path.stem)} {_group(players)}\n\n{{ {strategies}\n}}\n""'
    rows = [list(map(_spell, row)) for row in payoffs.reshape(-1, len(players), order="F")]
    _write(path, preamble, rows, ['""'] * len(rows))


def _write(path: Path, preamble: str, rows: list[list[str]], outcomes: list[str] | None) -> None:
    lines = [" ".join(row) for row in rows]
    if outcomes is not None:
        # Profiles that shared an outcome may now differ, so each has its own.
        entries = (f"{{ {name} {', '.join(row)} }}" for name, row in zip(outcomes, rows, strict=True))
        lines = ["{", *entries, "}", " ".join(map(str, range(1, len(rows) + 1)))]
    path.write_text("\n".join([preamble, "", *lines, ""]), encoding="utf-8", newline="")


def _spell(value: float) -> str:
    return np.format_float_positional(value, trim="-")


def _quote(name: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'


def _group(names: Sequence[str]) -> str:
    return f"{{ {' '.join(map(_quote, names))} }}"


def _value(token: str) -> float:
    top, _, bottom = token.partition("/")
    denominator = float(bottom) if bottom else 1.0
    return float(top) / denominator if denominator else math.nan


class _Reader:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text, self.position = name, text, 0
        self.tokens = [*_TOKEN.findall(text), ""]

    @property
    def next(self) -> str:
        return self.tokens[self.position]

    def take(self, good: object, wanted: str) -> str:
        if not good:
            line = self.text.count("\n", 0, self._end(self.position)) + 1
            found = repr(self.next[:40]) if self.next else "the end of the file"
            raise InputError(f"{self.name}, line {line}: {wanted}, but found {found}")
        self.position += 1
        return self.tokens[self.position - 1]

    def consumed(self) -> str:
        return self.text[: self._end(self.position - 1)]

    def _end(self, token: int) -> int:
        match = next(islice(_TOKEN.finditer(self.text), token, None), None)
        return match.end() if match else len(self.text.rstrip())

    def expect(self, token: str, wanted: str = "") -> None:
        self.take(self.next == token, wanted or f"expected {token!r}")

    def quoted(self) -> str:
        return self.take(self.next.startswith('"') and len(self.next) > 1, "expected a name in quotes")

    def string(self) -> str:
        return re.sub(r'\\(["\\])', r"\1", self.quoted()[1:-1]).strip()

    def strings(self) -> list[str]:
        self.expect("{")
        names = [self.string()]
        while self.next != "}":
            names.append(self.string())
        self.expect("}")
        return names

    def whole(self, least: int, most: int, what: str) -> int:
        good = re.fullmatch(r"[0-9]{1,18}", self.next) and least <= int(self.next) <= most
        return int(self.take(good, f"expected {what} from {least} to {most}"))

    def numbered(self) -> list[str]:
        # Each strategy needs a payoff, so the file's length bounds the count.
        return [""] * self.whole(1, len(self.tokens), "a number of strategies")

    def numbers(self, count: int) -> list[str]:
        return [
            self.take(_NUMBER.fullmatch(self.next), f"expected payoff {number + 1:,} of {count:,}")
            for number in range(count)
        ]

    def outcomes(self, profiles: int, players: int) -> tuple[list[str], list[str]]:
        """Each profile's outcome name, and all their payoffs. Outcome 0 pays nothing."""
        names, payoffs = ['""'], [["0"] * players]
        self.expect("{")
        while self.next != "}":
            self.expect("{")
            names.append(self.quoted())
            payoffs.append(self.numbers(players))
            self.expect("}")
        self.expect("}")
        chosen = [self.whole(0, len(names) - 1, "an outcome's number") for _ in range(profiles)]
        return [names[number] for number in chosen], [token for number in chosen for token in payoffs[number]]
