DO $$
BEGIN
    IF EXISTS (SELECT FROM tidings.push_subscriptions) THEN
        RAISE 'tidings.push_subscriptions contains rows; a downgrade would lose them';
    END IF;
END $$;
DROP TABLE tidings.push_receipts, tidings.push_subscriptions;
