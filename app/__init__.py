"""Everything a person touches: the command, the review app, Rerun views and the report."""
