"""The `lance-spark-fts` command."""
