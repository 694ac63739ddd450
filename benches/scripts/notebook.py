"""Many short statements on one frame of a million rows, as in a notebook."""

import numpy as np
import pandas as pd

random, count = np.random.default_rng(0), 1_000_000
df = pd.DataFrame({name: random.normal(size=count) for name in "abcdef"})
df["shop"] = random.choice(["north", "south", "east", "west"], count)
df["customer"] = random.integers(0, 50_000, count)
print(df.shape)
print(df.head())
print(df.dtypes)
print(df.describe())
print(df.isna().sum())
print(df.shop.value_counts())
df["total"] = df.a + df.b
df["ratio"] = df.c / df.d
df["large"] = df.total > 1
df.loc[df.e > 3, "e"] = 3
print(df.total.mean())
print(df.ratio.median())
print(df.groupby("shop").total.mean())
print(df.groupby("customer").a.sum().nlargest(3))
df["rank"] = df.groupby("shop").total.rank()
print(df[df.large].shape)
print(df[["a", "b", "total"]].corr())
df = df.sort_values("total")
print(df.tail())
print(df.customer.nunique())
