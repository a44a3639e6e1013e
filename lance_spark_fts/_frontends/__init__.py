"""Finds the searches in users' queries."""
