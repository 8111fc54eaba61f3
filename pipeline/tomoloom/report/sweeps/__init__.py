"""The report, the tables and the figures of a sweep."""
