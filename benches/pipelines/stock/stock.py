"""Values a warehouse's stock from its scans, with pandas. It makes its own data."""

import numpy as np
import pandas as pd


def read_scans(count: int) -> pd.DataFrame:
    draw = np.random.default_rng(21)
    scans = pd.DataFrame(
        {
            "pallet": np.arange(count),
            "sku": [f"{it}-{it % 7}".rjust(5) for it in draw.integers(0, 15, count)],
            "aisle": draw.choice(["A", "B", "C", "test"], count, p=[0.4, 0.3, 0.25, 0.05]),
            "boxes": [f"{it} boxes" for it in draw.integers(1, 40, count)],
            "scanned": [f"2025.03.{it:02}" for it in draw.integers(1, 28, count)],
        }
    )
    return pd.concat([scans, scans.tail(12).assign(scanned="2025.03.30")], ignore_index=True)


def read_prices() -> pd.DataFrame:
    prices = [(f"{it}-{it % 7}", kind, 250 + 40 * it) for it in range(15) for kind in "RW"]
    return pd.DataFrame(prices, columns=["sku", "list", "cents"])


def count_boxes(text: pd.Series) -> pd.Series:
    return pd.to_numeric(text.str.extract(r"^(\d+) ", expand=False))


def standardise(scans: pd.DataFrame) -> pd.DataFrame:
    scans = scans.copy()
    scans["sku"] = scans["sku"].str.strip()
    scans["boxes"] = count_boxes(scans["boxes"])
    scans["scanned"] = pd.to_datetime(scans["scanned"], format="%Y.%m.%d", errors="coerce")
    return scans


def last_scans(scans: pd.DataFrame) -> pd.DataFrame:
    return scans[~scans.duplicated("pallet", keep="last")]


def real_aisles(scans: pd.DataFrame) -> pd.DataFrame:
    return scans[~(scans["aisle"] == "test")]


def wholesale(prices: pd.DataFrame) -> pd.DataFrame:
    return prices[prices["list"] == "W"].drop(columns="list")


def with_prices(scans: pd.DataFrame, prices: pd.DataFrame) -> pd.DataFrame:
    return pd.merge(scans, prices, how="left", on="sku")


def with_values(scans: pd.DataFrame) -> pd.DataFrame:
    return scans.assign(value=scans["boxes"] * scans["cents"] / 100)


def by_aisle(scans: pd.DataFrame) -> pd.DataFrame:
    return scans.groupby("aisle").agg(mean_boxes=("boxes", "mean"), value=("value", "sum"))


def main() -> None:
    scans = real_aisles(last_scans(standardise(read_scans(200))))
    valued = with_values(with_prices(scans, wholesale(read_prices())))
    valued.to_csv("out.pallets.csv", index=False)
    by_aisle(valued).to_csv("out.aisles.csv")


if __name__ == "__main__":
    main()
