"""Cleans an export of orders, with pandas. All that matters is checked on the saved files."""

import pandas as pd

RATES = {"EUR": 1.0, "GBP": 1.17}


def load_orders() -> pd.DataFrame:
    return pd.read_csv("orders.csv", dtype={"amount": str, "placed": str})


def load_customers() -> pd.DataFrame:
    return pd.read_csv("customers.csv")


def latest_versions(orders: pd.DataFrame) -> pd.DataFrame:
    return orders.sort_values("version").drop_duplicates("order_id", keep="last")


def parse_amount(text: pd.Series) -> pd.Series:
    return pd.to_numeric(text.str.replace(",", ""), errors="coerce")


def parse(orders: pd.DataFrame) -> pd.DataFrame:
    placed = pd.to_datetime(orders["placed"], format="%d/%m/%Y", errors="coerce")
    return orders.assign(amount=parse_amount(orders["amount"]), placed=placed)


def drop_refunds(orders: pd.DataFrame) -> pd.DataFrame:
    return orders[orders["amount"].fillna(1) > 0]


def current_customers(customers: pd.DataFrame) -> pd.DataFrame:
    current = customers[customers["moved_out"] == 0]
    return current.assign(region=current["region"].str.title())[["customer_id", "region"]]


def add_regions(orders: pd.DataFrame, customers: pd.DataFrame) -> pd.DataFrame:
    return orders.merge(customers, on="customer_id", how="left")


def to_euros(orders: pd.DataFrame) -> pd.DataFrame:
    return orders.assign(euros=orders["amount"] * orders["currency"].map(RATES))


def tidy(orders: pd.DataFrame) -> pd.DataFrame:
    named = orders.rename(columns={"order_id": "order", "placed": "day"})
    return named[["order", "day", "region", "euros"]].sort_values("order")


def by_region(orders: pd.DataFrame) -> pd.DataFrame:
    return orders.groupby("region", as_index=False).agg(revenue=("euros", "sum"))


def save(table: pd.DataFrame, path: str) -> None:
    table.to_csv(path, index=False)


def main() -> None:
    orders = drop_refunds(parse(latest_versions(load_orders())))
    orders = tidy(to_euros(add_regions(orders, current_customers(load_customers()))))
    save(orders, "out.orders.csv")
    save(by_region(orders), "out.regions.csv")


if __name__ == "__main__":
    main()
