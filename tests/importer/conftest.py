import json
from collections import Counter
from contextlib import closing
from dataclasses import asdict

import pytest

from tests.support.manual_dispatch import ManualDispatch
from tidings.importer.runner import import_lines


class ImportDriver(ManualDispatch):
    def import_lines(self, *lines):
        """Return the non-zero counts of all batches, and `errors_by_line` if there are errors."""
        counts, errors_by_line = Counter(), {}
        for result in map(
            asdict, import_lines(self.db, self.get_catalog(), enumerate(map(json.dumps, lines), 1))
        ):
            errors_by_line |= result.pop("errors_by_line")
            counts += Counter(result)
        return dict(counts) | ({"errors_by_line": errors_by_line} if errors_by_line else {})

    def select_notifications(self, columns):
        return self.execute_sql(f"SELECT {columns} FROM tidings.notifications ORDER BY id")

    def count_unread(self):
        return self.execute_sql("SELECT unread FROM tidings.open_inbox('user', 'x', NULL)")[0][0]


@pytest.fixture
def driver(db, database_url):
    with closing(ImportDriver(db, database_url)) as import_driver:
        yield import_driver
