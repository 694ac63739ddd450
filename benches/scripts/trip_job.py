"""A job on taxi trips, in functions: parse, clean, derive columns, join and sum up."""

from decimal import Decimal

import numpy as np
import pandas as pd


def load(count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    start = pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 8e6, count), "s")
    return pd.DataFrame(
        {
            "start": start.astype(str),
            "minutes": random.gamma(2, 8, count),
            "zone": random.integers(0, 260, count),
            "payment": random.choice(["card", "cash", "app"], count),
            "fare": random.gamma(2, 9, count).round(2),
        }
    )


def clean(trips: pd.DataFrame) -> pd.DataFrame:
    trips = trips.assign(start=pd.to_datetime(trips.start))
    return trips[(trips.minutes > 1) & (trips.fare > 2)]


def derive(trips: pd.DataFrame) -> pd.DataFrame:
    return trips.assign(
        day=trips.start.dt.date,
        weekday=trips.start.dt.day_name(),
        exact_fare=trips.fare.astype(str).map(Decimal),
    )


def with_zones(trips: pd.DataFrame) -> pd.DataFrame:
    zones = pd.DataFrame({"zone": range(260), "borough": [f"b{it % 6}" for it in range(260)]})
    return trips.merge(zones, on="zone")


def by_day(trips: pd.DataFrame) -> pd.DataFrame:
    return trips.groupby(["day", "borough"]).agg(count=("fare", "size"), sum=("exact_fare", "sum"))


def by_payment(trips: pd.DataFrame) -> pd.DataFrame:
    return trips.pivot_table("minutes", "weekday", "payment", "median")


def main() -> None:
    trips = with_zones(derive(clean(load(400_000))))
    print(by_day(trips).tail(), by_payment(trips))


main()
