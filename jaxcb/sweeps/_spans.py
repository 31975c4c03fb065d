"""Rectangles of instances by runs: what is stored, what is missing and what a shard takes."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .._core.errors import InputError

# A cell is not spread over shards more thinly than this, since narrow blocks are slow.
_FEWEST_RUNS_PER_SHARD = 256
_MOST_SHARDS = 100_000


class Span(NamedTuple):
    instances: range
    runs: range

    @classmethod
    def whole(cls, instances: int, runs: int) -> "Span":
        return cls(range(instances), range(runs))

    @property
    def size(self) -> int:
        return len(self.instances) * len(self.runs)

    def overlap(self, other: "Span") -> "Span":
        return Span(*map(_common, self, other))

    def without(self, other: "Span") -> list["Span"]:
        common = self.overlap(other)
        if not common.size:
            return [self]
        parts = [Span(common.instances, runs) for runs in _outside(self.runs, common.runs)]
        parts += [Span(each, self.runs) for each in _outside(self.instances, common.instances)]
        return [part for part in parts if part.size]

    def slices(self, outer: "Span") -> tuple[slice, ...]:
        """Where this span lies in an array that holds `outer`."""
        pairs = zip(self, outer, strict=True)
        return tuple(slice(own.start - all_.start, own.stop - all_.start) for own, all_ in pairs)

    @property
    def corner(self) -> tuple[int, int]:
        return self.instances.start, self.runs.start


def _common(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def _outside(whole: range, part: range) -> tuple[range, range]:
    return range(whole.start, part.start), range(part.stop, whole.stop)


def missing(wanted: Iterable[Span], stored: Iterable[Span]) -> list[Span]:
    """The parts of `wanted` that none of `stored` covers."""
    rest = list(wanted)
    # In this order neighbours are removed one after another, so `rest` stays short.
    for span in sorted(stored, key=lambda span: span.corner):
        rest = [part for each in rest for part in each.without(span)]
    return rest


class Shard(NamedTuple):
    """One job of `of`. `number` counts from 0."""

    number: int
    of: int

    @classmethod
    def parse(cls, value: Any) -> "Shard":
        """From `"I/N"` or `(I, N)`. Job arrays count from 0 or from 1, so N stands for 0."""
        text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
        number, count = map(int, match.groups()) if match else (0, 0)
        if not (number <= count and 1 <= count <= _MOST_SHARDS):
            raise InputError(
                f"shard must be I/N, with N from 1 to {_MOST_SHARDS:,} and I from 0 to N-1 or "
                f"from 1 to N, got {value!r}"
            )
        return cls(number % count, count)

    def share(self, cells: Sequence[Span]) -> Iterator[list[Span]]:
        """This shard's part of each cell. It depends on the grid alone, never on the folder."""
        turn, least = 0, math.ceil(self.of / len(cells))
        for whole in cells:
            axis = int(len(whole.runs) > len(whole.instances))
            length = len(whole[axis])
            parts = min(self.of, length, max(least, whole.size // _FEWEST_RUNS_PER_SHARD))
            place = (self.number - turn) % self.of
            ends = (length * each // parts for each in (place, place + 1))
            mine = whole._replace(**{whole._fields[axis]: range(*ends)})
            yield [mine] if place < parts else []
            # The extra step varies which shard has a cell's last runs, which a raise leaves to do.
            turn += parts + (parts == self.of)
