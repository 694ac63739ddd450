"""A typical pipeline: read, clean, join, build features, fit, score, write."""

import json

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score


def load(path: str) -> pd.DataFrame:
    return pd.read_csv(path, parse_dates=["day"])


def band(amount: float) -> str:
    return "high" if amount > 80 else "low"


def clean(orders: pd.DataFrame) -> pd.DataFrame:
    orders = orders.dropna().drop_duplicates("order")
    return orders.assign(city=orders.city.str.strip().str.title(), band=orders.amount.map(band))


def per_customer(orders: pd.DataFrame) -> pd.DataFrame:
    return orders.groupby("customer").amount.agg(["mean", "max", "count"]).reset_index()


def features(orders: pd.DataFrame, customers: pd.DataFrame) -> pd.DataFrame:
    table = orders.merge(customers, on="customer")
    table["weekday"] = table.day.dt.day_of_week
    table["share"] = table.amount / table["max"]
    return pd.get_dummies(table.drop(columns=["day", "order"]), columns=["city", "band"])


def fit(table: pd.DataFrame) -> RandomForestClassifier:
    model = RandomForestClassifier(n_estimators=6, max_depth=10, random_state=0)
    return model.fit(table.drop(columns="returned"), table.returned)


def score(model: RandomForestClassifier, table: pd.DataFrame) -> np.ndarray:
    return np.asarray(model.predict_proba(table.drop(columns="returned"))[:, 1])


def main() -> None:
    orders = clean(load("orders.csv"))
    table = features(orders, per_customer(orders))
    train, test = table[table.customer % 4 > 0], table[table.customer % 4 == 0]
    model = fit(train)
    scores = score(model, test)
    test.assign(score=scores).to_parquet("scores.parquet")
    print(json.dumps({"auc": roc_auc_score(test.returned, scores)}))


main()
