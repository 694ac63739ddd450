"""Writes the brief for a segment that the product covers well enough."""

import json
import sys
from pathlib import Path
from typing import Any


def choose_pitch(segment: str) -> dict[str, Any]:
    coverage = json.loads(Path(f"out/coverage-{segment}.json").read_text())
    lead = [row["need"] for row in coverage["met"][:2]]
    return {"segment": segment, "score": coverage["score"], "lead": lead, "gaps": coverage["gaps"]}


def write_brief(pitch: dict[str, Any]) -> None:
    lines = [
        f"# The {pitch['segment']} segment",
        f"The product meets {pitch['score']:.0%} of its demand.",
        f"Lead with: {', '.join(pitch['lead'])}.",
        f"Do not promise: {', '.join(pitch['gaps']) or 'nothing'}.",
    ]
    Path(f"out/brief-{pitch['segment']}.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write_brief(choose_pitch(sys.argv[1]))
