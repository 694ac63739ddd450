"""Prices bicycle trips, with pandas, and saves them as Parquet. It makes its own data."""

import numpy as np
import pandas as pd


def load_trips(count: int) -> pd.DataFrame:
    draw = np.random.default_rng(11)
    trips = pd.DataFrame(
        {
            "trip": [f"T{it}" for it in range(count)],
            "dock": draw.integers(0, 6, count),
            "seconds": draw.integers(20, 3000, count),
            "distance": [f"{it:.1f} km" for it in draw.uniform(0.5, 12, count)],
            "rider": draw.choice(["member", "Member", "casual"], count),
        }
    )
    return pd.concat([trips, trips.iloc[::25]], ignore_index=True)


def load_docks() -> pd.DataFrame:
    rows = [(dock, year, f"zone {dock % 3}") for dock in range(6) for year in (2024, 2025)]
    return pd.DataFrame(rows, columns=["dock", "year", "zone"])


def drop_resent(trips: pd.DataFrame) -> pd.DataFrame:
    return trips.drop_duplicates(subset=["trip"])


def drop_false_starts(trips: pd.DataFrame) -> pd.DataFrame:
    return trips[trips["seconds"] >= 60]


def kilometres(text: str) -> float | None:
    number = text.removesuffix(" km")
    return float(number) if number.replace(".", "").isdigit() else None


def clean(trips: pd.DataFrame) -> pd.DataFrame:
    trips = drop_false_starts(drop_resent(trips))
    km = [kilometres(it) for it in trips["distance"]]
    return trips.assign(km=km, rider=trips["rider"].str.lower()).drop(columns="distance")


def add_zones(trips: pd.DataFrame, docks: pd.DataFrame) -> pd.DataFrame:
    return trips.merge(docks[docks["year"] == 2025], on="dock", how="left")


def minutes(seconds: pd.Series) -> pd.Series:
    return seconds / 60


def add_minutes(trips: pd.DataFrame) -> pd.DataFrame:
    return trips.assign(minutes=minutes(trips["seconds"]))


def add_fares(trips: pd.DataFrame) -> pd.DataFrame:
    rate = trips["rider"].map({"member": 0.1, "casual": 0.25})
    return trips.assign(fare=(1 + trips["minutes"] * rate).round(2))


def export(trips: pd.DataFrame) -> None:
    trips.rename(columns={"minutes": "duration"}).to_parquet("out.parquet")


def main() -> None:
    export(add_fares(add_minutes(add_zones(clean(load_trips(300)), load_docks()))))


if __name__ == "__main__":
    main()
