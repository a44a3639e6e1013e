"""Writes, indexes and searches a table: spark-submit examples/job.py URI

On a cluster, URI must be one that every executor can reach, such as s3://bucket/articles.lance.
"""

import sys

from pyspark.sql import SparkSession

import lance_spark_fts as fts

uri = sys.argv[1]
spark = SparkSession.builder.appName("lance-spark-fts example").getOrCreate()
fts.enable(spark)

articles = spark.sql("""
    SELECT id, format_string('Server %d is %s after the nightly backup', id, IF(id % 1000 = 7, 'down', 'up')) AS body
    FROM range(0, 50000, 1, 4)
""")
fts.write(articles, uri, mode="overwrite")

docs = fts.table(spark, uri)
docs.create_index("body")
docs.to_df().createOrReplaceTempView("docs")

down = spark.sql("SELECT id FROM docs WHERE lance_phrase(body, 'is down') ORDER BY lance_score() DESC LIMIT 3")
up = spark.sql("SELECT count(DISTINCT id) FROM docs WHERE lance_match(body, 'servers up', 'operator=AND')")
print(f"Down first: {[row.id for row in down.collect()]}. Up: {up.first()[0]}.")
