"""Faults in tables: the shapes and warnings of a graph, a failed check's trail, and Parquet."""

import json

import pytest

from agents import capture

ORDERS = """
    import csv

    def load():
        with open("orders.csv") as file:
            return list(csv.DictReader(file))

    def load_shops():
        return [
            {"shop": "a", "town": "Ayr"},
            {"shop": "b", "town": "Ely"},
            {"shop": "c", "town": "Rye"},
        ]

    def dedupe(orders):
        return list({it["id"]: it for it in orders}.values())

    def number(text):
        text = text.replace(",", "")
        return float(text) if text.lstrip("-").isdigit() else None

    def parse(orders):
        return [it | {"amount": number(it["amount"])} for it in orders]

    def no_refunds(orders):
        return [it for it in orders if it["amount"] is None or it["amount"] > 0]

    def open_shops(shops):
        return [it for it in shops if it["shop"] != "closed"]

    def add_towns(orders, shops):
        towns = lambda order: [it["town"] for it in shops if it["shop"] == order["shop"]]
        return [it | {"town": town} for it in orders for town in towns(it) or [None]]

    def rename(orders):
        return [{"order": it["id"], "net": it["amount"], "town": it["town"]} for it in orders]

    def save(orders):
        with open("out.csv", "w") as file:
            writer = csv.DictWriter(file, orders[0])
            writer.writeheader()
            writer.writerows(orders)

    def main():
        orders = no_refunds(parse(dedupe(load())))
        save(rename(add_towns(orders, open_shops(load_shops()))))

    main()
"""
ROWS = 'id,shop,amount\n1,a,10\n2,b,"1,200"\n2,b,"1,300"\n3,c,-4\n4,c,7\n5,a,8\n6,b,9\n'
ON_THE_FILE = """
    [[check]]
    file = "out.csv"
    rows = 5
    unique = ["order"]
    columns = ["town"]
    range.net.min = 0
"""


def review(project, old="", new=""):
    assert old in ORDERS
    project.write("orders.csv", ROWS)
    project.write("review.toml", ON_THE_FILE)
    project.scan(ORDERS.replace(old, new))
    return project.json("review", code=1)


@pytest.mark.parametrize(
    ("old", "new", "culprit", "evidence"),
    [
        ('{it["id"]: it', '{it["amount"]: it', "dedupe", "`id` repeats in 1 of 7 rows"),
        ('{it["id"]: it', '{it["shop"]: it', "dedupe", "there are 3 rows, and not 5"),
        ('text.replace(",", "")', "text", "number", "is missing in 1 of 6 rows"),
        ('"] > 0]', '"] != 0]', "no_refunds", "`amount` is not at least 0 in 1 of 6 rows"),
        ('!= "closed"', '!= "c"', "open_shops", "drops 1 value of `shop` that add_towns"),
        ('== order["shop"]', '<= order["shop"]', "add_towns", "`id` repeats in 4 of 9 rows"),
        (', "town": it["town"]}', "}", "rename", "there is no `town`"),
        ("writerows(orders)", "writerows(orders[1:])", "save", "rows: 5: it has 4"),
    ],
)
def test_a_check_on_a_file_goes_back_to_the_step_at_fault(project, old, new, culprit, evidence):
    [cause] = review(project, old, new)["root_causes"]
    assert cause["name"] == culprit and evidence in cause["reason"]


@pytest.mark.parametrize(
    ("one_each", "key", "culprit"),
    [
        ("rows", "shop", "totals"),
        ("{it['town']: it for it in rows}.values()", "id", "one_each"),
    ],
)
def test_too_few_groups_are_blamed_upstream_only_if_keys_were_lost(project, one_each, key, culprit):
    script = f"""
        def load(): return [{{"id": it, "shop": it % 3, "town": it % 2}} for it in range(8)]
        def one_each(rows): return list({one_each})
        def totals(rows):
            keys = {{it["{key}"] for it in rows}}
            return [{{"{key}": key, "total": key + 0.5}} for key in keys]
        totals(one_each(load()))
    """
    capture(project, script, "check = [{ stage = 'totals', rows = 8 }]")
    assert [it["name"] for it in project.json("review", code=1)["root_causes"]] == [culprit]


def test_a_right_run_has_shapes_on_its_edges_and_no_warning(project):
    report = review(project)
    assert (report["root_causes"], report["warnings"]) == ([], [])
    graph = project.json("graph")
    names = {it["hash"]: it["name"] for it in graph["nodes"]}
    shapes = {names[it["from"]]: it["data"] for it in graph["edges"]}
    assert shapes["load"] == [{"name": "result", "rows": 7, "columns": 3}]
    assert shapes["add_towns"] == [{"name": "result", "rows": 5, "columns": 4}]
    assert graph["nodes"][-1]["tables"] == {"out.csv": {"rows": 5, "columns": 3}}
    assert "← dedupe (6 × 3)" in project.agentlog("graph").stdout
    assert '[label="6 × 3"]' in project.agentlog("graph", "--format", "dot").stdout
    assert '|"6 × 3"|' in project.agentlog("graph", "--format", "mermaid").stdout


def test_the_blame_follows_an_edit_that_leaves_the_fault(project):
    review(project, '{it["id"]: it', '{it["amount"]: it')
    report = review(project, '{it["id"]: it', '{it["amount"] + "": it')
    assert [it["hash"] for it in report["root_causes"]] == [project.step("dedupe")["hash"]]


def test_a_helper_is_not_blamed_for_what_its_caller_gave_it(project):
    script = """
        def tidy(number): return round(number, 2)
        def ordered(numbers): return sorted(numbers)
        def halves(numbers): return ordered([tidy(it / -2) for it in numbers])
        def load(): return [3.3, 5.5, 7.7]
        halves(load())
    """
    capture(project, script, "check = [{ stage = 'halves', range.value.min = 0 }]")
    assert [it["name"] for it in project.json("review", code=1)["root_causes"]] == ["halves"]


def test_a_statement_is_blamed_and_cleared_with_its_check(project):
    script = """
        import json
        def load(): return [{"id": 1}, {"id": 2}, {"id": 3}]
        def save(rows): json.dump(rows, open("out.json", "w"))
        rows = load()
        more = rows + rows[:1]
        save(more)
    """
    capture(project, script, "check = [{ file = 'out.json', unique = ['id'] }]")
    report = project.json("review", code=1)
    assert [it["name"] for it in report["root_causes"]] == ["main.py:5"]
    assert report["warnings"] == ["in main.py:5, `id` was unique, and now repeats in 1 row"]
    project.edit("review.toml", "unique = ['id']", "rows = 4")
    assert project.json("review", code=1)["root_causes"] == []


LIBRARIES = """
    import pandas as pd, polars as pl, pyarrow as pa, pyarrow.compute as pc

    ORDERS = {"order_id": [1, 2, 3, 4], "shop": list("aabc"), "amount": ["1", "2", "x", "4"]}
    SHOPS = {"shop": list("abc"), "town": ["Ayr", "Ely", "Rye"]}
    TWICE = {"shop": list("abbc"), "town": ["Ayr", "Ely", "Wem", "Rye"]}

    def frame(make, columns): return make(columns)
    def pandas_join(a, b):
        print(a.sample(1))
        return a.merge(b, on="shop")
    def polars_join(a, b): return a.join(b, on="shop")
    def arrow_join(a, b): return a.join(b, "shop")
    def pandas_parse(a): return a.assign(amount=pd.to_numeric(a.amount, errors="coerce"))
    def polars_parse(a): return a.with_columns(pl.col("amount").cast(pl.Int64, strict=False))
    def arrow_parse(a):
        numbers = pc.if_else(pc.utf8_is_digit(a["amount"]), a["amount"], None)
        return a.set_column(2, "amount", numbers.cast("int64"))
    def dates(a): return a.with_columns(day=pl.col("amount").cast(pl.Int32, strict=False).cast(pl.Date))

    def look_up(a, b): return a.merge(b, on="shop")
    def one_to_many(a, b): return b.merge(a, on="shop", how="left")
    def pairs(a, b): return a.merge(b, how="cross")
    def long(a): return a.melt("order_id")
    def lagged(a): return a.assign(before=a.amount.shift())
    def renamed(a): return a.rename(columns={"amount": "net"})
    def doubled(a): return a.assign(twice=a.amount * 2)
    def grouped(a): return a.groupby("shop", as_index=False).amount.sum()
    def extended(a): return pd.concat([a, a.assign(order_id=a.order_id + 9)])
    def saved(a): a.to_csv("out.csv")
    def loaded(): return pd.read_csv("out.csv")

    for make, join, parse in [
        (pd.DataFrame, pandas_join, pandas_parse),
        (pl.DataFrame, polars_join, polars_parse),
        (pa.table, arrow_join, arrow_parse),
    ]:
        orders = frame(make, ORDERS)
        twice = frame(make, TWICE)
        join(orders, twice)
        parse(orders)
    dates(frame(pl.DataFrame, ORDERS))

    orders, shops = pd.DataFrame(ORDERS).assign(amount=[1, 2, None, 4]), pd.DataFrame(SHOPS)
    look_up(orders, shops); one_to_many(orders, shops); pairs(orders, shops)
    long(orders); lagged(orders); renamed(orders); doubled(orders); grouped(orders)
    extended(orders); saved(orders); loaded()
"""


def test_warnings_in_each_library_and_none_for_what_is_meant(project, agent):
    project.scan(LIBRARIES)
    nodes = project.json("graph")["nodes"]
    found = {it["name"]: [w["text"] for w in it["warnings"]] for it in nodes if "warnings" in it}
    joined = ["a join adds rows: 4 became 5", "`order_id` was unique, and now repeats in 1 row"]
    parsed = ["`amount` has 1 missing value in 4 rows, where the input had none"]
    assert found == {
        **{f"{it}_join": joined for it in ("pandas", "polars", "arrow")},
        **{f"{it}_parse": parsed for it in ("pandas", "polars", "arrow")},
        "dates": [parsed[0].replace("amount", "day")],
    }
    assert project.json("diagnose")["review_first"]["name"] == "pandas_join"

    project.write(
        "review.toml",
        """check = [
          { stage = "pandas_join", allow = ["join_adds_rows", "key_repeats"] },
          { stage = "polars_parse", nullable = ["amount"], range.amount.max = 4 },
          { stage = "arrow_parse", rows = 4 },
        ]""",
    )
    report = project.json("review", code=1)
    warned = {it.split(",")[0].removeprefix("in ") for it in report["warnings"]}
    assert warned == found.keys() - {"pandas_join", "polars_parse"}
    assert report["root_causes"] == []
    project.agentlog("review", *agent.does("judge()"), code=None)
    assert f"warning: {joined[0]}" in json.dumps(agent.packages("review"))


def test_checks_read_parquet_as_each_library_writes_it(project):
    script = """
        import datetime as dt, decimal, duckdb, pandas as pd, polars as pl
        DATA = {
            "id": [1, 2, 3], "net": [1.5, None, -2.0], "town": ["Ayr", "Ély", None],
            "paid": [True, False, True], "day": [dt.date(2025, 1, it) for it in (1, 2, 3)],
            "at": [dt.datetime(1969, 12, 31, 8, 30)] * 3, "tags": [["a"], [], ["b", "c"]],
            "price": [decimal.Decimal(it) for it in ("1.25", "-0.50", "3.00")],
        }
        def write():
            pd.DataFrame(DATA, index=[5, 9, 7]).to_parquet("pandas.parquet", row_group_size=2)
            pd.DataFrame(DATA).to_parquet("gzip.parquet", compression="gzip")
            pl.DataFrame(DATA).write_parquet("polars.parquet")
            duckdb.connect().sql("copy (from 'polars.parquet') to 'duckdb.parquet'")
        def damage(): open("cut.pq", "wb").write(b"PAR1" + bytes(20) + b"PAR1")
        write(); damage()
    """
    checks = """
        [[check]]
        file = "*.parquet"
        rows = 3
        unique = ["id"]
        nullable = ["net", "town", "tags"]
        columns = { id = "integer", paid = "boolean", town = "text", tags = "any" }
        sum = { net = { min = -0.5, max = -0.5 }, price = { min = 3.75, max = 3.75 } }
        one_of.day = ["2025-01-01", "2025-01-02", "2025-01-03"]
        one_of.at = ["1969-12-31T08:30:00"]
        one_of.town = ["Ayr", "Ély"]

        [[check]]
        file = "cut.pq"
        rows = 1
    """
    capture(project, script, checks)
    write, damage = project.json("review", code=1)["units"]
    assert write["state"] == "trusted", write["reason"]
    assert write["reason"].count("`id` is unique") == 4
    assert damage["state"] == "unreviewed" and "a Parquet file that is damaged" in damage["reason"]
    project.edit("review.toml", 'id = "integer"', 'id = "text"')
    assert project.json("review", code=1)["units"][0]["state"] == "failed"


def test_a_trusted_run_is_reused_but_for_the_excepted_step(project):
    review(project)
    left = project.json("judge", "--run", "trusted", "--except", "add_towns")["left"]
    assert [it["name"] for it in left] == ["add_towns", "main"]
    project.run()
    reused = {it["data"]["name"] for it in project.steps() if it["data"].get("reused")}
    assert reused == {"load", "load_shops", "dedupe", "parse", "no_refunds", "open_shops"}
