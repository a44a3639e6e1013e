"""Values that every layer shares. Imports neither pyspark nor any other layer."""
