"""Everything under /ops/: the operator's pages, the metrics and the RQ dashboard."""
