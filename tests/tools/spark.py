"""Answer a query with Spark, over the tables of every capture in a folder, and print the rows as JSON.

Usage: spark.py FOLDER QUERY_FILE
"""

import json
import os
import sys
import zipfile
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
# snappy-java takes its musl build wherever musl is installed, even in a JVM that runs on glibc.
with zipfile.ZipFile(next(Path(pyspark.__file__).parent.glob("jars/snappy-java-*.jar"))) as jar:
    snappy = Path(jar.extract("org/xerial/snappy/native/Linux/x86_64/libsnappyjava.so")).resolve()
os.environ["JAVA_TOOL_OPTIONS"] = (
    f"-Dorg.xerial.snappy.lib.path={snappy.parent} -Dorg.xerial.snappy.lib.name={snappy.name}"
)
folder, query = sys.argv[1:]
settings = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2", "spark.driver.host": "127.0.0.1"}
spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
for table in ("samples", "frames"):
    spark.read.parquet(f"{folder}/*/{table}.parquet").createOrReplaceTempView(table)
print(json.dumps(spark.sql(Path(query).read_text()).collect()))
