"""The tenants and token scopes of the model-based test and the chaos run."""

from typing import NamedTuple

TENANTS = ("acme", "globex")


class Scope(NamedTuple):
    """A token's tenant claim, and the tenant that its requests select."""

    claim: tuple[str, ...] | None = None
    selected: str | None = None

    def contains_tenant(self, tenant):
        return tenant is None or (tenant in (self.claim or ()) and self.selected in (None, tenant))


FULL_SCOPE = Scope(TENANTS)
PARTIAL_SCOPES = (Scope(), Scope(TENANTS[:1]), Scope(TENANTS, TENANTS[1]))
