"""`/unsubscribe/`: the target of the unsubscribe link and header in an e-mail."""
