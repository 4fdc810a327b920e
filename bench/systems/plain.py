"""The baseline for host commits: the same event, inserted into an ordinary table."""

from bench.systems.base import System


class PlainInsert(System):
    name = "plain"
    statement = "insert into events (event) values ({event})"

    def start(self) -> None:
        self.url, self.db = self.cleanup.enter_context(self.environment.create_database())
        self.db.execute(
            "create table events (id bigserial primary key, event text, at timestamptz default now())"
        )

    def count_events(self) -> int:
        return self.db.execute("select count(*) from events").fetchall()[0][0]
