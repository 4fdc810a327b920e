"""`tidings catalog check` runs the queries on the host's tables."""

from tests.recipients.example import CATALOG, load_tables
from tests.support.commands import invoke_tidings
from tests.support.servers import execute_sql

INVALID_QUERIES = """
[recipients.user]
id_type = "bigint"

[groups.shop]
members = "SELECT account_id FROM shop_staf WHERE shop_id = :id"

[groups.purge]
members = "WITH gone AS (DELETE FROM listings RETURNING id) SELECT id FROM gone"

[groups.two]
members = "SELECT 1) AS one; DELETE FROM listings; SELECT * FROM (SELECT 1"

[targets.refund]
timeout = "50ms"
check = "SELECT 1 FROM pg_sleep(600)"

[sources.invalid_columns]
enabled = false
cron = "0 9 * * *"
query = '''
SELECT 'CREDIT_LOW' AS type, 'user' AS to_kind, user_id AS to_id, 1 AS ref_id, balance
FROM wallets WHERE false
'''
"""


def run_catalog_check(url, *paths):
    return invoke_tidings("catalog", "check", *CATALOG, *paths, env={"TIDINGS_DATABASE_URL": url})


def test_the_example_passes_once_its_tables_exist(database_url):
    before = run_catalog_check(database_url)
    assert before.returncode == 1
    assert 'recipients.account.available: relation "accounts" does not exist' in before.stderr
    load_tables(database_url)
    after = run_catalog_check(database_url)
    assert (after.returncode, "Its queries run." in after.stdout) == (0, True), after.stderr


def test_each_invalid_query_is_reported_and_none_has_a_side_effect(database_url, tmp_path):
    load_tables(database_url)
    (tmp_path / "invalid.toml").write_text(INVALID_QUERIES)
    result = run_catalog_check(database_url, tmp_path / "invalid.toml")
    assert result.returncode == 1
    for problem in (
        "recipients.user.available: operator does not exist: uuid = bigint",
        'groups.shop.members: relation "shop_staf" does not exist',
        "groups.purge.members: ",
        "groups.two.members: ",
        "targets.refund.check: canceling statement due to statement timeout",
        "sources.invalid_columns.query: has no column event_id",
        "sources.invalid_columns.query: has a column balance",
        "sources.invalid_columns.query: must have both ref_type and ref_id",
    ):
        assert problem in result.stderr
    assert execute_sql(database_url, "SELECT count(*) FROM listings") == [(6,)]
