"""The implementation of `tidings up`: private servers, a data directory and a process supervisor."""
