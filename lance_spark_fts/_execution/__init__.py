"""Turns a ScanRequest into Arrow batches through pylance. Knows nothing of Spark."""
