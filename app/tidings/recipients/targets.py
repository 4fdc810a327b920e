"""Resolves a notification's target at request time, if the resource exists and the account is authorized."""

import logging
from dataclasses import dataclass

from tidings.catalog.model import Catalog, HostQuery
from tidings.db.database import Database
from tidings.errors import HostQueryError
from tidings.recipients.host_queries import (
    FIRST_ROW_WRAPPER,
    get_account_id_type,
    parse_host_id,
    run_host_query,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Target:
    target_type: str | None = None
    target_id: str | None = None
    target_key: str | None = None
    available: bool = False


# Every failure returns this value, so that the response does not reveal the cause.
UNAVAILABLE_TARGET = Target()


def resolve_target(
    db: Database,
    catalog: Catalog,
    account_id: str,
    ref_type: str | None,
    ref_id: str | None,
    tenant: str | None,
) -> Target:
    rule = catalog.targets.get(ref_type or "")
    if not (
        rule and rule.check and ref_id and _is_authorized(db, catalog, rule.check, account_id, ref_id, tenant)
    ):
        return UNAVAILABLE_TARGET
    return Target(
        rule.target_type,
        ref_id if rule.id_in == "target_id" else None,
        ref_id if rule.id_in == "target_key" else None,
        available=True,
    )


def _is_authorized(
    db: Database, catalog: Catalog, check: HostQuery, account_id: str, ref_id: str, tenant: str | None
) -> bool:
    account_type = get_account_id_type(catalog)
    resource, account = parse_host_id(ref_id, check.id_type), parse_host_id(account_id, account_type)
    if resource is None or account is None:
        return False
    parameters = {
        "id": (check.id_type, resource),
        "account_id": (account_type, account),
        "tenant": ("text", tenant),
    }
    try:
        rows = list(run_host_query(db, check, parameters, FIRST_ROW_WRAPPER))
    except HostQueryError as error:
        log.warning("target access check failed", extra={"failure": str(error)})
        return False
    # `SELECT EXISTS (...)` and `SELECT count(*)` always return a row, so the first column must be true too.
    return any(not row or row[0] not in (None, False, 0) for row in rows)
