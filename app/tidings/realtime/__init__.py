"""STOMP over WebSocket: pushes the changes of an inbox to its open sockets.

From the commit to the frame:

1. The SQL function `notify_inboxes` sends the inbox ids as a NOTIFY on `INBOX_CHANNEL`.
2. `RealtimeServer._handle_notify` finds them in the `SessionRegistry` and adds them to `dirty_inboxes`.
3. `ChangeBroadcaster.broadcast_changes` reads their change logs with `fetch_change_batches`.
4. `MessageBatch` serializes the changes, and `Session.push_messages` receives the batch.
5. `Subscriptions.advance_cursors` builds the MESSAGE frames for `WebSocketConnection.send_messages`.
"""
