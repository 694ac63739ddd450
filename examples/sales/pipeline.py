"""Totals sales by region. It has a fault: `clean` takes refunds for typing errors."""

import csv
import json
import time
from pathlib import Path

Order = dict[str, str]


def load(path: str) -> list[Order]:
    time.sleep(2)  # Stands for slow work that is worth keeping.
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def clean(orders: list[Order]) -> list[Order]:
    return [order for order in orders if float(order["amount"]) > 0]


def total(orders: list[Order]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for order in orders:
        totals[order["region"]] = totals.get(order["region"], 0) + float(order["amount"])
    return totals


def save(totals: dict[str, float]) -> None:
    Path("totals.json").write_text(json.dumps(totals))
    print(totals)


def main() -> None:
    orders = load("orders.csv")
    save(total(clean(orders)))


if __name__ == "__main__":
    main()
