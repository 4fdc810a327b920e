"""The directory of recipients and groups, and the catalog's queries on the host's tables."""
