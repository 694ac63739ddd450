"""A resumed run gives what a plain run gives, with the data libraries' values and native readers."""

import pytest

from twice import REUSED, Case, check

PANDAS = "import numpy as np, pandas as pd\n"
# A statement that writes in.parquet, with one cell to fill in.
TABLE = "import pyarrow as pa, pyarrow.parquet as pq; pq.write_table(pa.table({{'a': [{}]}}), 'in.parquet')"


def edited_parquet(imports, reader):
    """A stage that reads in.parquet with the expression `reader`, and must notice it change."""
    script = f"{imports}\ndef stage():\n    return str({reader})\nprint(stage())"
    return Case("in.parquet", script, setup=TABLE.format(1), between=TABLE.format(2))


CASES = {
    "arrays": Case(REUSED, """
        import numpy as np
        def stage():
            grid = np.arange(6.0).reshape(2, 3)
            return [grid.T.copy("F"), grid[:, ::2].copy(), np.array(["é", ""]), np.array([[1], "a"], object),
                    np.zeros((0, 2)), np.array(5), np.float32(1.5), np.datetime64("2020-01-02"),
                    np.array([(1, 2.0)], [("a", "i2"), ("b", "f8")]), np.dtype("u1"), np.str_("a")]
        for value in stage(): print(repr(value), getattr(getattr(value, "flags", 0), "f_contiguous", 0))"""),
    "a view of an argument": Case("shares data", """
        import numpy as np
        def stage(grid): return grid[1:]
        grid = np.zeros(3)
        stage(grid)[0] = 1
        print(grid)"""),
    "an argument passed through": Case(REUSED, """
        import numpy as np
        def stage(grid): return {"grid": grid, "sum": grid.sum()}
        grid = np.zeros(3)
        stage(grid)["grid"][0] = 1
        print(grid)"""),
    "two views of one array": Case(REUSED, """
        import numpy as np
        def stage():
            grid = np.zeros(3)
            return grid[:2], grid[1:]
        left, right = stage()
        left[1] = 1
        print(right)"""),
    "one cell of many": Case("argument", """
        import numpy as np
        def stage(grid): return grid.sum()
        grid = np.zeros(1_000_000)
        grid[654_321] = ‹1|2›
        print(stage(grid))"""),
    "NumPy's generators": Case(REUSED, """
        import numpy as np
        np.random.seed(1)
        def stage(dice): return np.random.rand(), dice.normal()
        dice = np.random.default_rng(2)
        print(stage(dice), np.random.rand(), dice.normal())"""),
    "NumPy's print options": Case("setting of numpy", """
        import numpy as np
        ‹|np.set_printoptions(precision=2)›
        def stage(): print(np.array([1 / 3]))
        stage()"""),
    "every kind of column": Case(REUSED, PANDAS + """
def stage():
    days = pd.date_range("2020-01-01", periods=3, name="day")
    frame = pd.DataFrame({
        "text": ["a\\nb", None, ""], "mixed": [1, "1", [1.0]], "boxed": pd.Series([1, 2, 3], dtype=object).values,
        "count": pd.array([1, None, 3], "Int64"), "kind": pd.Categorical(["x", "y", "x"], ordered=True),
        "local": days.tz_localize("Europe/Paris"), "month": days.to_period("M"), "wait": days - days[0],
        "band": pd.cut([1, 2, 3], 2), "arrow": pd.array([1, None, 3], "int32[pyarrow]"), "real": [np.nan, 1, 2],
    }, index=days)
    frame.attrs["unit"] = "kg"
    twins = pd.DataFrame([[1, 2]], columns=["a", "a"])
    grouped = frame.groupby(["kind", "count"], observed=True).real.agg(["sum", "max"])
    return frame, twins, grouped, grouped["sum"].copy(), pd.DataFrame(), days, days[0], pd.NA, pd.NaT
frame, *rest = stage()
print(frame.to_dict(), frame.dtypes, frame.index, frame.attrs, *map(repr, rest))"""),
    "a filter of a frame": Case(REUSED, PANDAS + """
def stage(frame): return frame[frame.a > 1].assign(b=lambda kept: kept.name.str.upper())
print(stage(pd.DataFrame({"a": [1, 2], "name": ["x", "y"]})))"""),
    "another index": Case("argument", PANDAS + "def stage(s): return str(s)\nprint(stage(pd.Series([1], [‹1|2›])))"),
    "a number for a text": Case("argument", PANDAS + """
def stage(frame): return frame.to_json()
print(stage(pd.DataFrame({"a": [‹1|"1"›, "b"]})))"""),
    "a column added in place": Case(REUSED, PANDAS + """
def stage(frame): frame["b"] = 2
frame = pd.DataFrame({"a": [1]})
stage(frame), print(frame)"""),
    "a variable in a query": Case("global `LIMIT`", PANDAS + """
LIMIT = ‹0|1›
def stage(frame, test): return len(frame.query(test))
print(stage(pd.DataFrame({"a": [1, 2]}), "a > @LIMIT"))"""),
    "pandas' options": Case("setting of pandas", PANDAS + """
‹|pd.options.display.precision = 2›
def stage(): print(pd.Series([1 / 3]))
stage()"""),
    "files that pandas writes": Case(REUSED, PANDAS + """
def stage():
    frame = pd.read_csv("in.csv")
    frame.to_parquet("out.parquet"), frame.to_csv("out.csv")
    return pd.read_parquet("out.parquet")
print(stage())""", {"in.csv": "a\n1\n"}, between="open('out.parquet', 'w')"),
    "a folder named like one of the system's": Case("changed", """
        import polars as pl
        def stage(): return pl.read_csv("etc/a.pem.csv").item()
        print(stage())""", {"etc/a.pem.csv": "a\n‹1|2›\n"}),
    "polars and Arrow": Case(REUSED, """
        import datetime, polars as pl, pyarrow as pa
        def stage():
            columns = {"a": [1, None], "b": [0.5, 1.5], "c": ["x", None], "d": [[1], []], "e": [datetime.date(2020, 1, 1)] * 2}
            pl.DataFrame(columns).write_parquet("out.parquet")
            return pl.DataFrame(columns), pl.Series("s", [1]), pa.table(columns).slice(1), pa.array(["a", None])
        print(*stage())"""),
    "the chunks of a table": Case(REUSED, """
        import pyarrow as pa
        def stage(): return pa.concat_tables([pa.table({"a": [n]}) for n in range(3)])
        print(len(stage().to_batches()))"""),
    "polars' own generator": Case("", """
        import polars as pl
        pl.set_random_seed(1)
        def stage(): return pl.Series(range(99)).sample(3).to_list()
        print(stage(), pl.Series(range(99)).sample(3).to_list())"""),
    "a frame that a query names without FROM": Case("global `sales`", """
        import duckdb, polars as pl
        sales = pl.DataFrame({"a": [‹1|2›]})
        def stage(): return duckdb.sql("summarize sales").fetchall()
        print(stage())"""),
    "a client that it sets up": Case("changed its argument", """
        import requests
        def stage(session): session.mount("http://", requests.adapters.HTTPAdapter(max_retries=5))
        stage(session := requests.Session()), print(session.adapters["http://"].max_retries)"""),
    "a function among pandas' options": Case(REUSED, """
        import pandas as pd
        pd.options.display.float_format = "{:.2f}".format
        def stage(): print(pd.Series([1 / 3]))
        stage()"""),
    "a lazy frame": Case("LazyFrame", """
        import polars as pl
        def stage(lazy): return lazy.collect().item()
        print(stage(pl.scan_csv("in.csv")))""", {"in.csv": "a\n1\n"}),
    "read by polars": edited_parquet("import polars as pl", "pl.scan_parquet('*.parquet').collect().item()"),
    "mapped by Arrow": edited_parquet("import pyarrow.parquet as pq", "pq.read_table('in.parquet', memory_map=True)"),
    "read by DuckDB": edited_parquet("import duckdb", "duckdb.read_parquet('in.parquet').fetchall()"),
    "a file that native code did not find": Case("in.parquet", """
        import polars as pl
        def stage():
            try: return len(pl.read_parquet("in.parquet"))
            except FileNotFoundError: return None
        print(stage())""", between=TABLE.format(1)),
    "an unchanged query of DuckDB": Case(REUSED, """
        import duckdb
        def stage(): return duckdb.sql("select sum(a) from 'in.csv'").fetchall()
        print(stage())""", {"in.csv": "a\n1\n"}),
    "a frame that DuckDB finds by name": Case("global `orders`", PANDAS + """
import duckdb
orders = pd.DataFrame({"a": [‹1|2›]})
def stage(extra): return duckdb.sql("select sum(orders.a + extra.a) from orders, extra").fetchall()
print(stage(pd.DataFrame({"a": [5]})))"""),
    "DuckDB's default connection": Case("default connection", """
        import duckdb
        duckdb.execute("create table t as select ‹1|2› a")
        def stage(): return duckdb.sql("from t").fetchall()
        print(stage())"""),
    "pydantic models": Case(REUSED, """
        import pydantic
        class Line(pydantic.BaseModel):
            count: int = pydantic.Field(1, gt=0)
        class Order(pydantic.BaseModel):
            lines: list[Line]
            note: str | None = None
            @pydantic.field_validator("note")
            @classmethod
            def trimmed(cls, note): return note.strip()
        def stage(line): return Order(lines=[{"count": line.count + 1}])
        order = stage(Line())
        print(repr(order), order.model_dump(exclude_unset=True))"""),
    "a constraint of a pydantic model": Case("global `Line`", """
        import pydantic
        class Line(pydantic.BaseModel):
            count: int = pydantic.Field(gt=‹0|5›)
        def stage():
            try: return Line(count=1).count
            except ValueError: return None
        print(stage())"""),
}  # fmt: skip

# The blanks name the functions that fit and score, and then call them in turn.
FIT = """
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
def {}(x):
    return make_pipeline(StandardScaler(), RandomForestClassifier(3, random_state=0)).fit(x, x[:, 0] > 3)
def {}(model, x): return model.predict_proba(x)
x = np.arange(10.0).reshape(5, 2)
print({}({}(x), x))
"""
CASES["a fitted model"] = Case(REUSED, FIT.format("stage", "score", "score", "stage"))
ARRAY = "import array\ndef stage(): return array.array('i', [1])\nprint(stage())"
CASES["a value that only pickle can rebuild"] = Case("needs --pickle", ARRAY)
CASES["such a value, by choice"] = Case(REUSED, ARRAY, flags=("--pickle",))
CASES["a fitted model as an argument"] = Case(REUSED, FIT.format("fit", "stage", "stage", "fit"))


@pytest.mark.parametrize("name", CASES)
def test_resume(name, tmp_path):
    check(CASES[name], tmp_path)
