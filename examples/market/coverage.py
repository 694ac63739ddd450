"""Holds one segment's demand against what the product can do today."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def match_capabilities(segment: str) -> list[Row]:
    demand = json.loads(Path(f"out/demand-{segment}.json").read_text())
    with open("data/capabilities.csv", newline="") as file:
        status = {row["need"]: row["status"] for row in csv.DictReader(file)}
    return [row | {"status": status.get(row["need"], "none")} for row in demand]


def score_coverage(needs: list[Row]) -> Row:
    met = [row for row in needs if row["status"] == "shipped"]
    return {
        "score": round(sum(row["share"] for row in met), 3),
        "met": sorted(met, key=lambda row: -row["share"]),
        "gaps": [row["need"] for row in needs if row not in met],
    }


def main(segment: str) -> None:
    coverage = score_coverage(match_capabilities(segment))
    Path(f"out/coverage-{segment}.json").write_text(json.dumps(coverage))


if __name__ == "__main__":
    main(sys.argv[1])
