"""Lists of dicts and of small objects, passed from function to function."""

import csv
import io
import random
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Any

Row = dict[str, Any]


@dataclass
class Payment:
    customer: int
    day: date
    cents: int


def export(count: int) -> str:
    dice = random.Random(0)
    lines = (
        f"{it},{dice.randrange(5000)},2026-{dice.randint(1, 12):02}-01,{dice.uniform(1, 99):.2f}"
        for it in range(count)
    )
    return "\n".join(["order,customer,day,amount", *lines])


def parse(text: str) -> list[Row]:
    return [
        {**row, "day": date.fromisoformat(row["day"]), "amount": float(row["amount"])}
        for row in csv.DictReader(io.StringIO(text))
    ]


def large(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["amount"] > 20]


def payments(rows: list[Row]) -> list[Payment]:
    return [Payment(int(row["customer"]), row["day"], round(row["amount"] * 100)) for row in rows]


def totals(paid: list[Payment]) -> dict[tuple[int, int], int]:
    sums: dict[tuple[int, int], int] = defaultdict(int)
    for payment in paid:
        sums[payment.customer, payment.day.month] += payment.cents
    return sums


print(max(totals(payments(large(parse(export(150_000))))).values()))
