"""Where a fit gets its numbers: rows in memory, summary moments, or partitions."""
