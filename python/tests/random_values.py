"""Stores and rebuilds seeded random values with long columns. Run by `test_large_values`."""

import collections
import copy
import dataclasses
import datetime
import decimal
import enum
import math
import pathlib
import random
import struct
import sys
import uuid
import zoneinfo

import numpy as np
import pandas as pd

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))
from agentlog_scanner.values import allowance
from agentlog_scanner.values.decode import Reader
from agentlog_scanner.values.snapshot import Snapshot

Pair = collections.namedtuple("Pair", "left right")
Colour = enum.Enum("Colour", "RED BLUE")


@dataclasses.dataclass
class Plain:
    left: object
    right: object


@dataclasses.dataclass(slots=True)
class Slotted:
    left: object
    right: object


ZONES = [None, datetime.timezone.utc, zoneinfo.ZoneInfo("Europe/Oslo")]
ODD_ZONES = [datetime.timezone(datetime.timedelta(hours=2), *name) for name in ([], ["East"])]
LEAVES = [
    lambda n: n,
    lambda n: n / 7,
    lambda n: f"é\n{n}",
    lambda n: [None, True, -0.0, 0, 2**3000][n % 5],
    lambda n: [math.nan, np.nan, float("nan"), -float("nan"), math.inf, 1.0][n % 6],
    lambda n: datetime.date(2020, 1, 1 + n % 28),
    lambda n: datetime.datetime(2020, 1, 1, 2, 3, 4, n, (ZONES + ODD_ZONES)[n % 5], fold=n % 2),
    lambda n: datetime.time(1, n % 60, tzinfo=ZONES[n % 3]),
    lambda n: datetime.timedelta(-n, n, n),
    lambda n: decimal.Decimal(["1.0", "1.00", "-0", "NaN", "1E+9"][n % 5]),
    lambda n: pd.Timestamp(n * 10**9, tz=ZONES[n % 3]).as_unit(["s", "ns"][n % 2]),
    lambda n: [pd.NA, pd.NaT, pd.Timedelta(n, "s")][n % 3],
    lambda n: [np.float32(n / 7), np.float64("nan"), np.uint8(n), np.True_, np.str_("a")][n % 5],
    lambda n: [bytes([n]), uuid.UUID(int=n), pathlib.Path(f"a/{n}"), complex(n, 1)][n % 4],
    lambda n: list(Colour)[n % 2],
]


def maker(dice, depth):
    """A function that makes random values of one random shape."""
    choice = dice.randrange(9) if depth else -1
    if choice < 1:
        leaf = dice.choice(LEAVES)
        return lambda: leaf(dice.randrange(200))
    left, right, made = maker(dice, depth - 1), maker(dice, depth - 1), []
    record = dice.choice([Pair, Plain, Slotted])

    def shared():
        made.append(dice.choice(made) if made and dice.random() < 0.5 else left())
        return made[-1]

    return [
        lambda: dice.choice([left, right])(),
        lambda: {"a": left(), "$": right()},
        lambda: {key: left() for key in dice.sample(["a", "b", 1, (2,)], dice.randrange(3))},
        lambda: [left() for _ in range(dice.randrange(3))],
        lambda: (left(), right(), {dice.randrange(8)}),
        lambda: record(left(), right()),
        shared,
        lambda: [left(), right()],
    ][choice - 1]


def spelt(value, seen):
    """All that code could tell about a value, found without the scanner."""
    is_nan = isinstance(value, float | decimal.Decimal) and math.isnan(value)
    if is_nan or isinstance(value, list | dict | set | Plain | Slotted | np.ndarray):
        if id(value) in seen:
            return "again", seen[id(value)]
        seen[id(value)] = len(seen)
    if isinstance(value, Plain | Slotted):
        return type(value), spelt((value.left, value.right), seen)
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        items = value.items() if isinstance(value, dict) else value
        return type(value), [spelt(item, seen) for item in items]
    bits = is_nan and (struct.pack("d", value), value is math.nan, value is np.nan)
    return type(value), repr(value), bits, getattr(value, "unit", None)


def check(seed):
    dice = random.Random(seed)
    make = maker(dice, seed % 4)
    rows = [make() for _ in range(dice.choice([20, 199, 200, 450]))]
    cells = np.fromiter(rows, object, len(rows))
    value = [rows, cells, dict(enumerate(rows)), tuple(rows)][seed // 4 % 4], rows[::-2]
    first = Snapshot(value, store=True, hold=True)
    assert not first.unrestorable and not first.needs_pickle
    assert not Snapshot(value).differs_from(first)

    stored = b"".join(first.stored)
    reader = Reader(stored, pickle=False)
    rebuilt = reader.value_of_tree()
    assert spelt(rebuilt, {}) == spelt(value, {})
    second = Snapshot(rebuilt, hold=True)
    assert second.digest == first.digest
    numbered = zip(second.objects, reader.made, strict=False)
    assert all(walked is made for walked, made in numbered if walked is not None)

    stand_ins = {number: it for number, it in enumerate(first.objects) if it is not None}
    assert Reader(stored, False, stand_ins).value_of_tree()[1] is value[1]

    if changeable := [it for it in first.objects if type(it) in (list, dict) and it]:
        part = dice.choice(changeable)
        key = dice.choice(list(part) if type(part) is dict else range(len(part)))
        old, part[key] = part[key], "changed"
        assert Snapshot(value).digest != first.digest
        part[key] = old
        assert Snapshot(value).digest == first.digest


def check_repeated_hashing():
    """A change to any one cell shows, after the digest has been remembered."""
    dice, numbers = random.Random(0), np.zeros((20_000, 9))
    for cells in (numbers, numbers.astype(object), numbers.astype("U3")):
        value = [cells, pd.DataFrame(numbers, copy=False)]
        digests = {Snapshot(value).digest for _ in range(3)}
        assert len(digests) == 1
        for _ in range(5):
            cells[dice.randrange(20_000), dice.randrange(9)] = 1
            count = len(digests)
            digests.add(Snapshot(value).digest)
            assert len(digests) == count + 1
    assert Snapshot(value[1]).digest != Snapshot(copy.copy(value[1]) * 0).digest
    grown = np.zeros(20_000)
    assert Snapshot(grown).digest == Snapshot(grown).digest
    grown.resize(9)


allowance.add_saved(1e6)
for seed in range(int(sys.argv[1])):
    print("seed", seed)
    check(seed)
check_repeated_hashing()
