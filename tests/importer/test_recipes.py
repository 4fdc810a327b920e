"""The export queries in docs/import.md, run on tables with each project's schema."""

from datetime import UTC, datetime

import pytest

from tests.support.commands import build_environment
from tests.support.pages import Page, run_shell
from tests.support.servers import execute_sql

PAGE = Page("import.md")
CREATED_AT = datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)
READ_AT = datetime(2020, 1, 3, tzinfo=UTC)
BODY = 'two\nlines, a "quote", a \\ and Trần 🎉'


@pytest.fixture
def run_recipe(empty_database_url, database_url, tmp_path):
    def run_export_and_import(query_marker, setup_sql):
        execute_sql(empty_database_url, setup_sql)
        name = empty_database_url.rpartition("/")[2]
        for setting in ("timezone = 'Asia/Kolkata'", "datestyle = 'SQL, DMY'"):
            execute_sql(empty_database_url, f"ALTER DATABASE {name} SET {setting}")
        (tmp_path / "export.sql").write_text(PAGE.get_block("sql", query_marker))
        env = build_environment(
            {"OLD_DATABASE_URL": empty_database_url, "TIDINGS_DATABASE_URL": database_url}
        )
        run_shell(PAGE.get_block("sh", "export.sql"), tmp_path, env)

    return run_export_and_import


def test_custom_table(driver, run_recipe):
    run_recipe(
        "is_read",
        f"""
        CREATE TABLE notifications (
            id serial, user_id bigint, type text, category text, title text, body text,
            ref_type text, ref_id bigint, is_read boolean, read_at timestamptz, created_at timestamptz);
        INSERT INTO notifications
        SELECT number, 7, 'OLD', 'old', 'One', '{BODY}', NULL, NULL, true, NULL, '{CREATED_AT}'
        FROM generate_series(1, 499) number;
        INSERT INTO notifications VALUES
            (500, 7, 'LISTING_APPROVED', NULL, 'Two', NULL, 'LISTING', 9, false, NULL, '{CREATED_AT}')
        """,
    )
    assert driver.select_notifications("title, body, ref_id, is_read, created_at") == [
        *[("One", BODY, None, True, CREATED_AT)] * 499,
        ("Two", "", "9", False, CREATED_AT),
    ]


def test_django_notifications(driver, run_recipe):
    run_recipe(
        "notifications_notification",
        f"""
        CREATE TABLE django_content_type (
            id integer PRIMARY KEY, app_label varchar(100) NOT NULL, model varchar(100) NOT NULL);
        CREATE TABLE auth_user (
            id integer PRIMARY KEY, username varchar(150) NOT NULL, first_name varchar(150) NOT NULL,
            last_name varchar(150) NOT NULL, password varchar(128), email varchar(254), is_superuser boolean,
            is_staff boolean, is_active boolean, last_login timestamptz, date_joined timestamptz);
        CREATE TABLE notifications_notification (
            id integer PRIMARY KEY, level varchar(20) NOT NULL, recipient_id integer NOT NULL REFERENCES auth_user,
            unread boolean NOT NULL, deleted boolean NOT NULL,
            actor_content_type_id integer NOT NULL, actor_object_id varchar(255) NOT NULL,
            verb varchar(255) NOT NULL, description text,
            target_content_type_id integer, target_object_id varchar(255),
            "timestamp" timestamptz NOT NULL DEFAULT '{CREATED_AT}',
            action_object_content_type_id integer, action_object_object_id varchar(255),
            public boolean NOT NULL DEFAULT true, emailed boolean NOT NULL DEFAULT false, data text);
        INSERT INTO django_content_type VALUES (1, 'auth', 'user'), (2, 'blog', 'post');
        INSERT INTO auth_user VALUES (5, 'an', 'An', 'Lê'), (6, 'bao', '', ''), (7, 'reader', '', '');
        INSERT INTO notifications_notification VALUES
            (1, 'info', 7, true, false, 1, '5', 'commented', '{BODY}', 2, '9'),
            (2, 'success', 7, false, false, 1, '6', 'followed you', NULL, NULL, NULL),
            (3, 'info', 7, true, true, 1, '5', 'is soft-deleted', NULL, NULL, NULL),
            (4, 'warning', 7, true, false, 2, '5', 'Post expired', NULL, NULL, NULL)
        """,
    )
    assert driver.select_notifications(
        "recipient_id, title, body, actors -> 0 ->> 'id', ref_type, ref_id, read_at"
    ) == [
        ("7", "An Lê commented", BODY, "5", "post", "9", None),
        ("7", "bao followed you", "", "6", None, None, CREATED_AT),
        ("7", "Post expired", "", None, None, None, None),
    ]


@pytest.mark.parametrize("data_type", ["text", "json"])
def test_laravel(driver, run_recipe, data_type):
    run_recipe(
        "notifiable_type",
        rf"""
        CREATE TABLE notifications (
            id uuid PRIMARY KEY, type varchar(255) NOT NULL, notifiable_type varchar(255) NOT NULL,
            notifiable_id bigint NOT NULL, data {data_type} NOT NULL,
            read_at timestamp(0), created_at timestamp(0), updated_at timestamp(0));
        INSERT INTO notifications
        SELECT gen_random_uuid(), 'App\Notifications\InvoicePaid', 'App\Models\' || model, 7, data::{data_type},
               read_at::timestamp, '2020-01-02 03:04:05'
        FROM (VALUES ('User', '{{"title":"Paid","message":"Caf\u00e9 1\/2"}}', '2020-01-03'),
                     ('User', '{{"message":"Thanks"}}', NULL),
                     ('User', '[]', NULL),
                     ('Team', '[]', NULL)) AS samples (model, data, read_at)
        """,
    )
    assert sorted(driver.select_notifications("title, body, recipient_id, type, read_at, created_at")) == [
        ("Invoice Paid", "", "7", "InvoicePaid", None, CREATED_AT),
        ("Paid", "Café 1/2", "7", "InvoicePaid", READ_AT, CREATED_AT),
        ("Thanks", "", "7", "InvoicePaid", None, CREATED_AT),
    ]


def test_noticed(driver, run_recipe):
    # Some releases store `params` encoded twice, as in event 2.
    run_recipe(
        "noticed_events",
        r"""
        CREATE TABLE noticed_events (
            id bigint PRIMARY KEY, type varchar, record_type varchar, record_id bigint, params jsonb,
            notifications_count integer,
            created_at timestamp(6) NOT NULL DEFAULT now(), updated_at timestamp(6) NOT NULL DEFAULT now());
        CREATE TABLE noticed_notifications (
            id bigint PRIMARY KEY, type varchar, event_id bigint NOT NULL, recipient_type varchar NOT NULL,
            recipient_id bigint NOT NULL, read_at timestamp(6), seen_at timestamp(6),
            created_at timestamp(6) NOT NULL DEFAULT '2020-01-02 03:04:05',
            updated_at timestamp(6) NOT NULL DEFAULT now());
        INSERT INTO noticed_events VALUES
            (1, 'NoteNotifier', 'Post', 9, '{"message": "Hello", "_aj_symbol_keys": ["message"]}'),
            (2, 'NoteNotifier', NULL, NULL, '"{\"message\": \"Twice\"}"'),
            (3, 'Blog::NewCommentNotifier', NULL, NULL, NULL);
        INSERT INTO noticed_notifications VALUES
            (1, 'NoteNotifier::Notification', 1, 'User', 7, '2020-01-03', NULL),
            (2, 'NoteNotifier::Notification', 1, 'Admin', 7, NULL, NULL),
            (3, 'NoteNotifier::Notification', 2, 'User', 8, NULL, '2020-01-03'),
            (4, 'Blog::NewCommentNotifier::Notification', 3, 'User', 7, NULL, NULL)
        """,
    )
    assert sorted(
        driver.select_notifications("title, recipient_id, ref_type, ref_id, read_at, seen_at, created_at")
    ) == [
        ("Hello", "7", "Post", "9", READ_AT, READ_AT, CREATED_AT),
        ("New Comment", "7", None, None, None, None, CREATED_AT),
        ("Twice", "8", None, None, None, READ_AT, CREATED_AT),
    ]
