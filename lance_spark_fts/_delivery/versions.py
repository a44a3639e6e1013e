"""Everything that differs between Spark versions and kinds of session, found by feature."""

import importlib.util
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import udf

from lance_spark_fts._model.settings import PREFIX


def has_jvm(spark: SparkSession) -> bool:
    """False on Spark Connect, where these attributes are missing or raise."""
    try:
        return spark._jvm is not None and spark.sparkContext is not None
    except (AttributeError, NotImplementedError, PySparkException):
        return False


def has_python_data_sources() -> bool:
    return importlib.util.find_spec("pyspark.sql.datasource") is not None


def has_arrow_data_source_writers() -> bool:
    return has_python_data_sources() and hasattr(
        importlib.import_module("pyspark.sql.datasource"), "DataSourceArrowWriter"
    )


def has_polymorphic_table_functions() -> bool:
    found = importlib.util.find_spec("pyspark.sql.udtf")
    return found is not None and hasattr(importlib.import_module("pyspark.sql.udtf"), "AnalyzeResult")


def plain_udf_options() -> dict[str, Any]:
    """Where UDFs may use Arrow by default, they need pandas to be registered."""
    return {"useArrow": False} if "useArrow" in inspect.signature(udf).parameters else {}


def mend_unpersist(probe: DataFrame) -> None:
    """Spark 3 caches a plan as our hook leaves it, but `unpersist` looks for it as the user wrote it."""
    probe.persist().unpersist()
    if not probe.storageLevel.useMemory:
        return
    unpersist = DataFrame.unpersist

    @wraps(unpersist)
    def also_as_cached(self: DataFrame, blocking: bool = False) -> DataFrame:
        session = self.sparkSession._jsparkSession
        session.sharedState().cacheManager().uncacheQuery(
            session, self._jdf.queryExecution().normalized(), False, blocking
        )
        return unpersist(self, blocking)

    DataFrame.unpersist = also_as_cached  # type: ignore[method-assign]
    probe.unpersist()


def our_conf(spark: SparkSession) -> dict[str, str]:
    try:
        if hasattr(type(spark.conf), "getAll"):
            return {key: value for key, value in spark.conf.getAll.items() if key.startswith(PREFIX)}
        keys = [row.key for row in type(spark).sql(spark, "SET").collect() if row.key.startswith(PREFIX)]
        return {key: str(spark.conf.get(key)) for key in keys}
    except PySparkException:
        # Serverless compute refuses to list settings, and to set ours.
        return {}


@contextmanager
def named_jobs(spark: SparkSession, name: str) -> Iterator[None]:
    """Spark Connect has no job descriptions. There the UI shows the name of the worker function."""
    if not has_jvm(spark):
        yield
        return
    context, key = spark.sparkContext, "spark.job.description"
    before = context.getLocalProperty(key)
    context.setLocalProperty(key, name)
    try:
        yield
    finally:
        context.setLocalProperty(key, before)  # type: ignore[arg-type]
