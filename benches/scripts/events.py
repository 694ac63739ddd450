"""A flat script on nested JSON."""

import json
import random
from collections import Counter

dice = random.Random(0)
lines = [
    json.dumps({"id": it, "user": {"name": f"u{dice.randrange(900)}"}, "tags": ["a"] * (it % 4)})
    for it in range(150_000)
]
events = [json.loads(line) for line in lines]
tagged = [event for event in events if event["tags"]]
tagged.sort(key=lambda event: event["user"]["name"])
users = Counter(event["user"]["name"] for event in tagged)
tags = sum(len(event["tags"]) for event in events)
print(users.most_common(3), tags, len(json.dumps(tagged)))
