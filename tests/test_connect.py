"""What differs on Spark Connect. With --connect, the other Spark tests run there too."""

import lance
import pytest
from pyspark.errors import AnalysisException

import lance_spark_fts as fts
from tests.support.asserts import ids, refused

pytestmark = pytest.mark.connect


def test_the_client_never_opens_the_table(spark, uri, monkeypatch):
    monkeypatch.setattr(lance.LanceDataset, "__init__", None)
    fts.write(spark.sql("SELECT 1L AS id, 'fox' AS body"), uri)
    table = fts.table(spark, uri)
    table.create_index("body")
    table.optimize()
    table.to_df().createOrReplaceTempView("far")
    found = spark.sql("SELECT * FROM far WHERE lance_match(body, 'fox')")
    assert ids(found) == ids(table.search("fox", "body")) == ids(table.search_join(found, "body", "body")) == [1]


def test_a_search_in_a_dataframe_method_names_the_form_that_works(docs):
    with pytest.raises(Exception, match=r"cannot search: use spark.sql\('SELECT ... WHERE lance_match"):
        docs.to_df().filter("lance_match(body, 'fox')").collect()


def test_a_view_that_was_replaced_is_no_longer_the_table(spark, docs):
    docs.to_df().createOrReplaceTempView("changing")
    docs.to_df().filter("id > 50").createOrReplaceTempView("changing")
    with refused("view of to_df"):
        spark.sql("SELECT id FROM changing WHERE lance_match(body, 'fox')")


def test_what_cannot_be_bound_is_refused(spark, docs):
    with refused("createOrReplaceTempView"):
        spark.sql("CREATE TEMP VIEW v AS SELECT * FROM docs WHERE lance_match(body, 'fox')")
    with refused("above INTERSECT"):
        spark.sql(
            "SELECT * FROM (SELECT body FROM docs INTERSECT SELECT title FROM docs) WHERE lance_match(body, 'fox')"
        )
    with pytest.raises(AnalysisException, match="AMBIGUOUS_REFERENCE"):
        spark.sql("SELECT 1 FROM docs, VALUES ('x') AS other(body) WHERE lance_match(body, 'fox')")


def test_columns_keep_the_names_that_spark_gives_them(spark, docs):
    sql = "SELECT lance_score(), lance_match(body, 'fox'), * EXCEPT (title, body) FROM docs"
    assert spark.sql(sql).columns == ["lance_score()", "lance_match(body, fox)", "id", "year"]


def test_a_search_fills_another_kind_of_table(spark, docs):
    search = "SELECT * FROM docs WHERE lance_match(body, 'fox')"
    spark.sql(f"CREATE TABLE foxes USING parquet AS {search}")
    spark.sql(f"INSERT INTO foxes {search}")
    assert ids(spark.table("foxes")) == sorted(ids(docs.search("fox", "body", None)) * 2)
    spark.sql("DROP TABLE foxes")


def test_few_hits_are_read_by_one_task(spark, docs, conf):
    sql = "EXPLAIN SELECT id FROM docs WHERE lance_match(body, 'fox')"
    assert "runs on: 1 task" in spark.sql(sql).first()[0]
    conf("spark.lance_fts.driver.max_rows", 3)
    assert "runs on: 2 tasks" in spark.sql(sql).first()[0]
