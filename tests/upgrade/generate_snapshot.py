"""Regenerates snapshot/ by running scenario.py on the old release: `python -m tests.upgrade.generate_snapshot`."""

import json
import re
import subprocess
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from tests.support.servers import create_database, start_postgres
from tests.upgrade.installation import SNAPSHOT_DIRECTORY, create_roles, open_installation, run_psql
from tests.upgrade.old_release import OldRelease
from tests.upgrade.scenario import Scenario
from tidings.domain import MIN_POSTGRES_VERSION

# Timestamps move to this year, so that they are in the past on any machine. It has a February 29.
SNAPSHOT_YEAR = 2020


def dump_database(postgres, url):
    dump = subprocess.check_output([postgres.bin / "pg_dump", "--schema=tidings", url], encoding="utf-8")
    # pg_dump's headings, and \restrict, which older versions of psql reject.
    return re.sub(r"^--\n-- .*\n--\n|^\\(un)?restrict .*\n|^-- Dumped .*\n", "", dump, flags=re.MULTILINE)


def write_snapshot_file(name, text):
    text = re.sub(rf"\b{datetime.now(UTC).year}(?=-\d\d-\d\d)", str(SNAPSHOT_YEAR), text)
    (SNAPSHOT_DIRECTORY / name).write_text(re.sub(r"\n{3,}", "\n\n", text).strip() + "\n", encoding="utf-8")


def main():
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        release = OldRelease(directory / "release")
        postgres = start_postgres(directory)
        stack.callback(postgres.stop)
        if int((postgres.data_directory / "PG_VERSION").read_text()) != MIN_POSTGRES_VERSION:
            raise SystemExit(
                f"use Postgres {MIN_POSTGRES_VERSION}: a newer server's dump may not restore on it"
            )
        admin_url = create_database(postgres)
        roles_script = (release.directory / "deploy/roles.sql").read_text()
        create_roles(postgres, admin_url, roles_script)

        service = stack.enter_context(open_installation(directory, admin_url))
        env = {
            "TIDINGS_DATABASE_URL": service.owner_url,
            "TIDINGS_CATALOG": "marketplace,backoffice,catalog.toml",
        }
        release.run_command(["migrate"], env, cwd=Path(__file__).parent)
        run_psql(postgres, service.owner_url, (release.directory / "deploy/grants.sql").read_text())
        stack.callback(release.start_process(service, "web").kill)

        requests = Scenario(release, service).write_state()
        for request in requests:  # opening an inbox copies announcements, which changes their traces
            service.fetch_response(request)
        lines = [
            f"{json.dumps(request)}: {json.dumps(service.fetch_response(request), ensure_ascii=False)}"
            for request in requests
        ]
        write_snapshot_file("responses.json", "{\n" + ",\n".join(lines) + "\n}")
        write_snapshot_file("database.dump", dump_database(postgres, admin_url))
        write_snapshot_file("roles.sql", roles_script)


if __name__ == "__main__":
    main()
