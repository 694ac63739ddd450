"""The JSON text of a value's tree. A large part that cannot change is written only once."""

from __future__ import annotations

import json
from hashlib import sha256
from typing import Any

from .. import context

# Stands for a fragment, before its digest.
_MARK = "$fragment"


class Fragment:
    """A part of a tree, as text. In the text that is hashed, its digest stands in its place."""

    __slots__ = ("digest", "is_plain", "text")

    def __init__(self, tree: Any) -> None:
        """Raises `ValueError` if the tree holds a number that JSON lacks."""
        self.text = Text(tree).whole()
        self.digest = sha256(self.text).hexdigest()
        self.is_plain = type(tree) is not dict


class Text:
    def __init__(self, tree: Any) -> None:
        fragments: list[Fragment] = []

        def mark(fragment: Fragment) -> object:
            fragments.append(fragment)
            # No other node has this `$`, and inside a string the quotes would be escaped.
            return {"$": _MARK, "digest": fragment.digest}

        text = json.JSONEncoder(
            separators=(",", ":"),
            ensure_ascii=False,
            allow_nan=False,
            check_circular=False,
            default=mark,
        ).encode(tree)
        # A replay runs in a scratch folder, and its paths must compare equal to the recorded ones.
        if scratch := context.options.scratch:
            text = text.replace(scratch, "")
        self.hashed, self.fragments = text.encode(errors="surrogatepass"), fragments
        self.size = len(self.hashed) + sum(len(it.text) - len(_marker(it)) for it in fragments)

    def whole(self) -> bytes:
        """With each fragment in its place."""
        parts, start = [], 0
        for fragment in self.fragments:
            marker = _marker(fragment)
            at = self.hashed.index(marker, start)
            parts += [self.hashed[start:at], fragment.text]
            start = at + len(marker)
        return b"".join([*parts, self.hashed[start:]])


def _marker(fragment: Fragment) -> bytes:
    return f'{{"$":"{_MARK}","digest":"{fragment.digest}"}}'.encode()
