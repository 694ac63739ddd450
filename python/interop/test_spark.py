"""PySpark, with a real Spark on this machine."""

from project import PYTHON

PIPELINE = """
import pyarrow.parquet as pq
from pyspark.sql import SparkSession, functions as F
spark = (SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
         .config("spark.driver.bindAddress", "127.0.0.1").config("spark.driver.host", "127.0.0.1")
         .config("spark.sql.shuffle.partitions", "1").getOrCreate())
def double(n): return 2 * n
def make(): open("orders.csv", "w").write("city,n\\na,1\\na,2\\n")
def load(): return spark.read.csv("orders.csv", header=True, schema="city string, n int")
def other(): return spark.range(3)
def scale(orders): return orders.withColumn("n", F.udf(double, "int")("n"))
def publish(orders): orders.createOrReplaceTempView("orders")
def total(): return spark.sql("select city, sum(n) n from orders group by city")
def save(totals): totals.write.mode("overwrite").parquet("totals")
def check(): return pq.read_table("totals").to_pylist()
make()
orders = load()
unused = other()
scaled = scale(orders)
publish(scaled)
totals = total()
save(totals)
print(check(), len(spark.sparkContext.statusTracker().getJobIdsForGroup()), "jobs")
"""


def test_frames_have_lineage_and_no_job_is_added(project):
    project.env |= {"PYSPARK_PYTHON": PYTHON, "SPARK_LOCAL_IP": "127.0.0.1"}
    project.write("main.py", PIPELINE)
    plain = project.python("main.py").stdout
    assert plain.startswith("[{'city': 'a', 'n': 6}]")
    assert project.run().stdout == plain
    # The processes that start Spark are steps too, and differ between its versions.
    stages = {"make", "load", "other", "scale", "publish", "total", "save"}
    assert {edge[:3] for edge in project.edges() if stages.issuperset(edge[:2])} == {
        ("make", "load", "orders.csv"),
        ("load", "scale"),
        ("scale", "publish"),
        ("publish", "total", "spark/orders"),
        ("total", "save"),
    }
    assert any(edge[:2] == ("save", "check") for edge in project.edges())
    [result] = project.step("load")["data"]["outputs"]
    assert (result["type"], result["shape"]) == ("pyspark.DataFrame", [None, 2])
    assert "city string, n int" in project.cat(project.step("load"), "output")

    project.trust_all()
    assert project.run().stdout == plain
    assert not project.step("save")["data"].get("reused")
