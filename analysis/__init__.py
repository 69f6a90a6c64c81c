"""Checks, comparisons, identification and proposed ranges, and the pipeline that runs them."""
