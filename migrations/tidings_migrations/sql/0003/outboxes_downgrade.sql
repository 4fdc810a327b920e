DROP TABLE tidings.outbox_receipts;
