"""The files of examples/host-tables, and the ids of its demo rows."""

from tests.support.commands import ROOT
from tests.support.factories import build_system_notice
from tests.support.servers import execute_sql

EXAMPLE_DIRECTORY = ROOT / "examples/host-tables"
CATALOG = ["marketplace", "backoffice", str(EXAMPLE_DIRECTORY / "catalog.toml")]

LINH, OMAR, MEI, VICTOR = (f"a0000000-0000-4000-8000-00000000000{number}" for number in range(1, 5))
REFUND = "b0000000-0000-4000-8000-000000000001"


def load_tables(url):
    for name in ("schema.sql", "demo.sql"):
        execute_sql(url, (EXAMPLE_DIRECTORY / name).read_text())


def build_group_notice(*to, **fields):
    addresses = [{"kind": kind, "id": address_id} for kind, address_id in to]
    return build_system_notice(addresses, **fields)
