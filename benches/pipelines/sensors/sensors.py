"""Summarises temperature readings, with pandas. It makes its own data."""

import numpy as np
import pandas as pd


def load_readings(count: int) -> pd.DataFrame:
    draw = np.random.default_rng(3)
    readings = pd.DataFrame({"sensor": np.arange(count) % 8, "raw": draw.normal(68, 6, count)})
    readings.loc[readings.index % 37 == 0, "raw"] = -999
    return readings


def load_sites() -> pd.DataFrame:
    return pd.DataFrame({"sensor": range(8), "site": [f"site {it // 2}" for it in range(8)]})


def drop_dropouts(readings: pd.DataFrame) -> pd.DataFrame:
    return readings[readings["raw"] > -100].reset_index(drop=True)


def celsius(fahrenheit: pd.Series) -> pd.Series:
    return (fahrenheit - 32) * 5 / 9


def convert(readings: pd.DataFrame) -> pd.DataFrame:
    return readings.assign(degrees=celsius(readings["raw"]).round(2))


def join_sites(readings: pd.DataFrame, sites: pd.DataFrame) -> pd.DataFrame:
    return readings.merge(sites[sites["sensor"] >= 0], on="sensor")


def is_outlier(degrees: pd.Series) -> pd.Series:
    return ((degrees - degrees.mean()) / degrees.std()).abs() > 2


def summarise(readings: pd.DataFrame) -> pd.DataFrame:
    groups = readings.assign(odd=is_outlier(readings["degrees"])).groupby("site")
    summary = groups.agg(mean=("degrees", "mean"), odd=("odd", "mean"), count=("odd", "size"))
    return summary.assign(share=summary["count"] / len(readings))


def main() -> None:
    readings = convert(drop_dropouts(load_readings(800)))
    summarise(join_sites(readings, load_sites())).to_csv("out.csv")


if __name__ == "__main__":
    main()
