"""PySpark: the paths and tables that its readers, writers and queries name. No job is started."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from .. import context, past, patch
from ..observations import lose_sight
from . import disk, sql


def _spark_paths(is_write: bool) -> patch.Around:
    """The files are read and written by Java, so only their names are known."""

    @context.guarded
    def note(paths: list[Any]) -> None:
        lose_sight("it used Spark")
        step = context.innermost()
        for given in paths if step else ():
            given = os.fsdecode(given).removeprefix("file://").removeprefix("file:")
            local = [] if "://" in given else sys.modules["glob"].glob(given)
            inside = [
                os.path.join(at, it) for top in local for at, _, all in os.walk(top) for it in all
            ]
            parts = [it for it in inside if not os.path.basename(it).startswith((".", "_"))]
            for path in [*map(disk.real, local + parts)] or [given]:
                if step is not None:
                    (step.writes if is_write else step.reads)[path] = {"path": disk.place(path)}

    def around(original: patch.Around, owner: Any, /, *args: Any, **keywords: Any) -> Any:
        if is_write:
            context.guarded(past.cannot_serve)("database", "write with Spark")
        result = original(owner, *args, **keywords)
        given = list(args if original.__name__ == "parquet" and not is_write else args[:1])
        given = given or [keywords.get("path") or keywords.get("paths")]
        paths = [it for one in given for it in (one if isinstance(one, list) else [one])]
        note([path for path in paths if isinstance(path, str | os.PathLike)])
        return result

    return around


def _spark_tables(owner: Any, name: str, describe: Callable[[Any], sql.Tables]) -> None:
    def note(_: Any, first: Any = None, *rest: Any, **keywords: Any) -> None:
        first = first or next(iter(keywords.values()), "")
        lose_sight("it used Spark")
        if name in ("saveAsTable", "insertInto") or (name == "sql" and sql.is_effect(first)):
            past.cannot_serve("database", "write with Spark")
        sql.note("spark", first if name == "sql" else "", describe(first))

    patch.before(owner, name, note)


def _adapt_spark(spark: Any) -> None:
    __import__("glob")
    for name in ("load", "save", "csv", "json", "parquet", "orc", "text", "xml"):
        patch.wrap(spark.DataFrameReader, name, _spark_paths(is_write=False))
        patch.wrap(spark.DataFrameWriter, name, _spark_paths(is_write=True))
    _spark_tables(spark.SparkSession, "sql", sql.parse)
    for owner in (spark.SparkSession, spark.DataFrameReader):
        _spark_tables(owner, "table", lambda table: sql.named(read=table))
    for name in ("saveAsTable", "insertInto"):
        _spark_tables(spark.DataFrameWriter, name, lambda table: sql.named(None, table, False))


def _adapt_spark_frame(module: Any) -> None:
    for name in ("createTempView", "createOrReplaceTempView"):
        _spark_tables(module.DataFrame, name, lambda table: sql.named(written=table))


def install() -> None:
    patch.on_import("pyspark.sql", _adapt_spark)
    for module in ("pyspark.sql.dataframe", "pyspark.sql.classic.dataframe"):
        patch.on_import(module, _adapt_spark_frame)
