DROP TABLE tidings.outbox_summaries;
