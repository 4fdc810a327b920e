// Renders the toasts. Up to MAX_TOASTS are shown individually; more are collapsed into one.

import { h } from "../ui/dom.js";
import { BELL_ICON, CLOSE_ICON, renderIcon, renderIconButton } from "../ui/icons.js";
import { renderSummary } from "./summary.js";

const MAX_TOASTS = 3;

export function renderToasts(ui) {
  const { t, controller } = ui;
  const { toastQueue } = controller;
  const renderToast = (id, content) =>
    h("div.toast", { key: id }, content, renderIconButton("dismiss", t("close"), CLOSE_ICON, () => toastQueue.dismiss(id)));
  const { size } = toastQueue.items;
  // Oldest first, so that a new toast does not move the one under the pointer.
  if (size <= MAX_TOASTS) return [...toastQueue.items.values()].map((item) => renderToast(item.id, renderSummary(ui, item)));
  const icon = h("span.icon", {}, renderIcon(BELL_ICON));
  return renderToast(null, h("button.summary many", { onclick: () => controller.setOpen(true) }, icon, h("span.title", {}, t("many", size))));
}
