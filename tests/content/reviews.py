def send_review(inbox, args=(), **fields):
    """Deliver a notification with actions, and return the inbox's first item."""
    args = {"project_key": "core/api", "number": 1234, **dict(args)}
    trace = inbox.send("review_requested", args=args, ref={"type": "issue", "id": "9"}, **fields)
    assert trace["resolution"] == "delivered", trace
    return inbox.list_items()[0]
