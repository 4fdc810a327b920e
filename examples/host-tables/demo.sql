-- Demo rows. Each query in catalog.toml has at least one row that matches and one that does not.

INSERT INTO users (id, name, language, plan, banned_at) VALUES
    ('a0000000-0000-4000-8000-000000000001', 'Linh', 'vi', 'free', NULL),
    ('a0000000-0000-4000-8000-000000000002', 'Omar', 'en', 'pro', NULL),
    ('a0000000-0000-4000-8000-000000000003', 'Mei', 'zh', 'free', NULL),
    ('a0000000-0000-4000-8000-000000000004', 'Victor', 'en', 'free', now());

INSERT INTO wallets (user_id, balance, currency, warn_below) VALUES
    ('a0000000-0000-4000-8000-000000000001', 15000, 'VND', 50000),
    ('a0000000-0000-4000-8000-000000000002', 240, 'USD', 5),
    ('a0000000-0000-4000-8000-000000000004', 0.50, 'USD', 5);

INSERT INTO user_packages (id, user_id, name, ends_at, auto_renew) VALUES
    (1, 'a0000000-0000-4000-8000-000000000002', 'Pro monthly', now() + interval '60 hours', false),
    (2, 'a0000000-0000-4000-8000-000000000002', 'Photo pack', now() + interval '60 hours', true),
    (3, 'a0000000-0000-4000-8000-000000000001', 'Top spot', now() + interval '20 days', false),
    (4, 'a0000000-0000-4000-8000-000000000003', 'Top spot', now() - interval '2 days', false);

INSERT INTO listings (user_id, title)
SELECT id, unnest(ARRAY['City bicycle', 'Rice cooker', 'Oak desk']) FROM users WHERE name IN ('Omar', 'Mei');

INSERT INTO accounts (id, name, account_type, enabled, deleted_at) VALUES
    (1, 'Administrator', 'super_admin', true, NULL),
    (2, 'Finance desk', 'platform', true, NULL),
    (3, 'Finance desk, on leave', 'platform', false, NULL),
    (10, 'Harbour owner', 'agent', true, NULL),
    (11, 'Harbour sales', 'agent', true, NULL),
    (12, 'Harbour books', 'agent', true, NULL),
    (13, 'Harbour sales, left', 'agent', true, now()),
    (20, 'Hillside owner', 'agent', true, NULL);

INSERT INTO roles VALUES ('finance', true), ('audit', false);
INSERT INTO account_roles VALUES ('finance', 1), ('finance', 2), ('finance', 3), ('finance', 10), ('audit', 2);

INSERT INTO shops VALUES (1, 'Harbour Phones'), (2, 'Hillside Mobile');
INSERT INTO shop_staff VALUES
    (1, 10, 'primary'), (1, 11, 'salesperson'), (1, 12, 'bookkeeper'), (1, 13, 'salesperson'), (2, 20, 'primary');

INSERT INTO customers VALUES (1, 'Hana', 'active'), (2, 'Tomas', 'closed');
INSERT INTO refunds VALUES ('b0000000-0000-4000-8000-000000000001', 1, 49.90);
INSERT INTO system_configs VALUES ('billing.grace_days', '3');
