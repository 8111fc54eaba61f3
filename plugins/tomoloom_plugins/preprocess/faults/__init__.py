"""The faults of a scan that `normalize` sees in the readings, and cannot repair."""
