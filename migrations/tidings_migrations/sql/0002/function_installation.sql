CREATE TABLE tidings.function_checksum (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    checksum text NOT NULL
);

-- Drops the functions of revision 0001, so its dispatchers cannot claim events and apply outdated rules to them.
-- publish() and wake_dispatcher() remain, with their grants, because hosts call them during the migration.
DROP TRIGGER book_inserts ON tidings.notifications;
DROP TRIGGER book_updates ON tidings.notifications;
DROP TRIGGER book_deletes ON tidings.notifications;
DROP FUNCTION
    tidings.actor_card, tidings.apply_mark, tidings.await_turn, tidings.book, tidings.book_deletes,
    tidings.book_inserts, tidings.book_updates, tidings.bump_aggregates, tidings.catch_up, tidings.claim,
    tidings.copy_announcements, tidings.count_endings, tidings.deliver, tidings.disown,
    tidings.drop_answered_reminders, tidings.due_work, tidings.feed, tidings.find_aggregates, tidings.find_item,
    tidings.import_actors, tidings.import_rows, tidings.inbox_state, tidings.inbox_states,
    tidings.insert_notifications, tidings.is_open, tidings.item, tidings.judge, tidings.judge_imports,
    tidings.lock_inboxes, tidings.mark_all, tidings.mark_one, tidings.mark_repeats, tidings.matches,
    tidings.merge_imports, tidings.move_of, tidings.notify_inboxes, tidings.open_for_writing, tidings.open_inbox,
    tidings.page, tidings.queue_webhooks, tidings.record_actors, tidings.record_change, tidings.record_steps,
    tidings.recount_actors, tidings.settle, tidings.store, tidings.unread_by_category, tidings.withdraw;
DROP VIEW tidings.items;
DROP TYPE tidings.import_row, tidings.inbox_state, tidings.message, tidings.move, tidings.step;
