"""Bills orders, in plain Python with a class and helpers. It makes its own data."""

import json
import random
from pathlib import Path
from typing import Any

Row = dict[str, Any]


class Tariff:
    def __init__(self, rates: dict[str, float]) -> None:
        self.rates = rates

    def tax(self, net: float, region: str) -> float:
        return round(net * self.rates[region], 2)


def load_orders(count: int) -> list[Row]:
    draw = random.Random(5)
    return [
        {
            "id": number % (count - 6),
            "region": draw.choice(["north", "south", "west"]),
            "price": f"{draw.randint(2, 60)},{draw.randint(10, 99)}",
            "units": draw.randint(1, 12),
        }
        for number in range(count)
    ]


def deduplicate(orders: list[Row]) -> list[Row]:
    seen, kept = set(), []
    for order in orders:
        if order["id"] not in seen:
            seen.add(order["id"])
            kept.append(order)
    return kept


def parse_price(text: str) -> float:
    whole, cents = text.split(",")
    return int(whole) + int(cents) / 100


def discount(units: int) -> float:
    return 0.1 if units >= 10 else 0.0


def price_orders(orders: list[Row]) -> list[Row]:
    priced = []
    for order in orders:
        net = parse_price(order["price"]) * order["units"] * (1 - discount(order["units"]))
        priced.append({"id": order["id"], "region": order["region"], "net": round(net, 2)})
    return priced


def add_tax(orders: list[Row], tariff: Tariff) -> list[Row]:
    return [it | {"gross": it["net"] + tariff.tax(it["net"], it["region"])} for it in orders]


def by_region(orders: list[Row]) -> list[Row]:
    total, rows = sum(it["gross"] for it in orders), []
    for region in sorted({it["region"] for it in orders}):
        own = [it["gross"] for it in orders if it["region"] == region]
        rows.append({"region": region, "share": sum(own) / total, "mean": sum(own) / len(own)})
    return rows


def main() -> None:
    tariff = Tariff({"north": 0.2, "south": 0.1, "west": 0.05})
    regions = by_region(add_tax(price_orders(deduplicate(load_orders(60))), tariff))
    Path("out.json").write_text(json.dumps(regions))


if __name__ == "__main__":
    main()
