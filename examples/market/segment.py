"""Splits the accounts into segments by size. It has a silent fault: see `fix.patch`."""

import csv
import json
import re
from pathlib import Path
from typing import Any

Row = dict[str, Any]
BANDS = {"small": range(50), "mid": range(50, 1000), "large": range(1000, 10**6)}


def load_accounts(path: str) -> list[Row]:
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def headcount(text: str) -> int:
    digits = re.match(r"\d+", text)
    return int(digits[0]) if digits else 0


def size_accounts(accounts: list[Row]) -> list[Row]:
    sized = []
    for row in accounts:
        staff, seats = headcount(row["employees"]), int(row["seats"])
        sized.append({"account": row["account"], "staff": staff, "seats": seats})
    return [row | {"seats_per_head": round(row["seats"] / row["staff"], 2)} for row in sized]


def define_segments(accounts: list[Row]) -> list[Row]:
    members: dict[str, list[str]] = {}
    for name, band in BANDS.items():
        members[name] = [row["account"] for row in accounts if row["staff"] in band]
    return [{"id": name, "accounts": found} for name, found in members.items() if found]


def main() -> None:
    segments = define_segments(size_accounts(load_accounts("data/accounts.csv")))
    Path("out").mkdir(exist_ok=True)
    Path("out/segments.json").write_text(json.dumps(segments))
    print({segment["id"]: len(segment["accounts"]) for segment in segments})


if __name__ == "__main__":
    main()
