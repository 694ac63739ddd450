"""Collects what one segment's accounts have asked for, and weighs each need by its share."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]
NEEDS = ("swap", "mobile", "payroll", "sso", "audit", "forecast")


def collect_mentions(segment: str) -> list[Row]:
    segments = json.loads(Path("out/segments.json").read_text())
    accounts = next(it["accounts"] for it in segments if it["id"] == segment)
    with open("data/mentions.csv", newline="") as file:
        return [row for row in csv.DictReader(file) if row["account"] in accounts]


def need_in(text: str) -> str | None:
    words = text.lower().split()
    return next((need for need in NEEDS if need in words), None)


def extract_evidence(mentions: list[Row]) -> list[Row]:
    needs = {text: need_in(text) for text in sorted({row["text"] for row in mentions})}
    tagged = [{"account": row["account"], "need": needs[row["text"]]} for row in mentions]
    return [row for row in tagged if row["need"]]


def drop_repeats(evidence: list[Row]) -> list[Row]:
    """An account that asks twice wants it once."""
    return list({(row["account"], row["need"]): row for row in evidence}.values())


def weigh_demand(evidence: list[Row]) -> list[Row]:
    counts = {need: sum(row["need"] == need for row in evidence) for need in NEEDS}
    demand = [{"need": need, "accounts": count} for need, count in counts.items() if count]
    return [row | {"share": counts[str(row["need"])] / len(evidence)} for row in demand]


def main(segment: str) -> None:
    demand = weigh_demand(drop_repeats(extract_evidence(collect_mentions(segment))))
    Path(f"out/demand-{segment}.json").write_text(json.dumps(demand))


if __name__ == "__main__":
    main(sys.argv[1])
