"""Runs one of these queries on a Parquet export, with DuckDB or Spark, and prints its rows as JSON.

python query.py duckdb FOLDER indicators.sql
python query.py spark FOLDER bad_artifact.sql data/accounts.csv
"""

import json
import sys
from pathlib import Path
from typing import Any

TABLES = ("sessions", "events", "edges", "states", "artifacts")


def with_duckdb(folder: Path, query: str, bad: list[str]) -> list[dict[str, Any]]:
    import duckdb

    for table in TABLES:
        duckdb.read_parquet(f"{folder / table}/*/*.parquet").create_view(table)
    duckdb.execute("CREATE TABLE bad AS SELECT unnest(?::TEXT[]) AS artifact", [bad])
    result = duckdb.sql(query)
    return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


def with_spark(folder: Path, query: str, bad: list[str]) -> list[dict[str, Any]]:
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.getOrCreate()
    for table in TABLES:
        spark.read.parquet(str(folder / table)).createOrReplaceTempView(table)
    spark.createDataFrame([(it,) for it in bad], "artifact string").createOrReplaceTempView("bad")
    return [row.asDict() for row in spark.sql(query).collect()]


if __name__ == "__main__":
    engine, folder, query, *bad = sys.argv[1:]
    run = {"duckdb": with_duckdb, "spark": with_spark}[engine]
    for row in run(Path(folder), Path(query).read_text(), bad):
        print(json.dumps(row))
