DROP TABLE tidings.outbox_watermark;
