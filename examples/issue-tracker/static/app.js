const inbox = document.querySelector("tidings-inbox");
const { issueId } = document.querySelector("main").dataset;

// The switcher shows the unread count of every organization, whichever one is selected.
inbox.addEventListener("tidings-change", ({ detail: { tenants } }) => {
  for (const badge of document.querySelectorAll("[data-tenant]")) badge.textContent = tenants[badge.dataset.tenant] || "";
});

// Opening an issue marks its notifications read, for this user only.
inbox.addEventListener("tidings-change", function markIssueRead({ detail: { status, loading, version } }) {
  if (!issueId || status !== "live" || loading) return;
  inbox.removeEventListener("tidings-change", markIssueRead);
  inbox.client.markAllRead(version, { refType: "issue", refId: issueId });
});

// The tracker decides whether a review is still open, so it handles the click. Its event then replaces the item.
inbox.addEventListener("tidings-action", async (event) => {
  event.preventDefault();
  const { item, action } = event.detail;
  const issuePath = `/${item.tenant}/${item.data.project}/issues/${item.data.number}`;
  const response = await fetch(`${issuePath}/review/${action.key}`, { method: "POST" }).catch(() => null);
  const error = response?.status === 409 ? "This review has already been decided." : "Your decision was not saved.";
  document.querySelector("#error").textContent = response?.ok ? "" : error;
  if (response?.ok) await inbox.client.markRead(item.id);
});

// A link to a new comment on this page differs only in its fragment, so the browser does not load it.
addEventListener("hashchange", () => document.querySelector(":target") || location.reload());

document.querySelector("#user").addEventListener("change", async ({ target }) => {
  await fetch("/sign-in", { method: "POST", body: new URLSearchParams({ user_id: target.value }) });
  inbox.reset();
  location.assign("/");
});
