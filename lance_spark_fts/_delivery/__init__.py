"""Carries requests to Spark tasks and batches back, through PySpark's public API."""
