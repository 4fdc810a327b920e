// What both elements show instead of their content, or above it.

import { h } from "./dom.js";
import { ALERT_ICON, LOCK_ICON, renderIcon } from "./icons.js";

export const renderMessage = (name, path, ...children) => h(`div.placeholder ${name}`, {}, h("span.icon", {}, renderIcon(path)), ...children);

const renderRetryButton = ({ t, controller }) => h("button.chip", { onclick: controller.retry }, t("retry"));

export const renderLoadError = (ui) => renderMessage("error", ALERT_ICON, ui.t("error"), renderRetryButton(ui));

export const renderLoading = ({ t }) => h("div.loading", { role: "img", "aria-label": t("loading") }, [1, 2, 3].map(() => h("div.skeleton")));

// Returns undefined if the client's data can be shown.
export function renderPlaceholder(ui) {
  const { status, loading, error } = ui.state;
  if (status === "unauthorized") return renderMessage("error", LOCK_ICON, renderRetryButton(ui));
  if (loading) return error ? renderLoadError(ui) : renderLoading(ui);
}

export function renderNotice({ t, controller, state: { status, loading, error } }) {
  const signOutLabel = { disabled: "disabled", tenant_not_granted: "unavailable" }[error?.code] ?? "unauthorized";
  const label = status === "unauthorized" ? signOutLabel : (controller.notice ?? (status === "offline" && !loading && "offline"));
  return h("div.notice", { role: "status" }, label && t(label));
}
