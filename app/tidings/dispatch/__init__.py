"""Turns events into notifications, and withdraws them. The path of one event:

1. The SQL function tidings.publish, or events/publisher.py, inserts it into tidings.outbox and wakes a dispatcher.
2. Dispatcher.run, in the RQ job that relay.py enqueues, claims it with events/claims.py and calls Batch.dispatch_rows.
3. RecipientResolver expands its `to`. Above CHUNK_SIZE recipients, fanout.py delivers it in chunks.
4. move_from_outbox stores its EventRecord, and Delivery calls the SQL function tidings.deliver_messages.
5. That inserts into tidings.notifications. Its trigger calls apply_notification_deltas, which appends to
   tidings.changes and sends a NOTIFY. realtime/__init__.py continues from there.
"""
