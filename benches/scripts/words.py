"""Text: documents are cleaned, split into lists of words, and counted."""

import random
from collections import Counter

import pandas as pd


def documents(count: int) -> pd.DataFrame:
    dice, words = random.Random(0), [f"Word{it}," for it in range(20_000)]
    return pd.DataFrame({"text": [" ".join(dice.choices(words, k=30)) for _ in range(count)]})


def split(posts: pd.DataFrame) -> pd.DataFrame:
    return posts.assign(words=posts.text.str.lower().str.findall(r"\w+"))


def count(posts: pd.DataFrame) -> Counter[str]:
    return Counter(word for words in posts.words for word in words)


def rare(posts: pd.DataFrame, counts: Counter[str]) -> pd.Series:
    return posts.words.map(lambda words: min(words, key=counts.__getitem__))


posts = split(documents(40_000))
print(rare(posts, count(posts)).nunique())
