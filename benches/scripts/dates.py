"""A flat script whose frame has a column of `date` objects."""

import numpy as np
import pandas as pd

random = np.random.default_rng(0)
seconds = random.integers(0, 365 * 86_400, 100_000)
sales = pd.DataFrame({"at": pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s")})
sales["amount"] = random.gamma(2, 30, len(sales))
sales["day"] = sales["at"].dt.date
sales["time"] = sales["at"].dt.time
sales = sales[sales.amount > 5]
daily = sales.groupby("day").amount.sum()
sales["share"] = sales.amount / sales.day.map(daily)
latest = sales.sort_values("day").tail(1000)
print(daily.idxmax(), latest.share.mean(), sales.day.nunique())
