"""Writes tables and builds their indexes, as steps that a Cluster runs. Knows nothing of Spark."""
