"""The cases of the wide suite: every route, command and job, on a small and a large input."""
