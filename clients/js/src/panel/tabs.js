// Renders the tabs that select a view.

import { h } from "../ui/dom.js";
import { moveFocus } from "./keyboard.js";

function listViews({ t, state, client, controller }) {
  // The personal_customer API has no category filter.
  const allCategories = (client.kind !== "personal_customer" && state.preferences?.categories) || [];
  const shownCategories = controller.element.getAttribute("categories")?.split(/[\s,]+/);
  return [
    [t("all"), {}],
    [t("unread"), { unread: true }],
    [t("snoozed"), { snoozed: true }],
    [t("archived"), { archived: true }],
    ...allCategories.filter(({ category }) => shownCategories?.includes(category) ?? true).map(({ label, category }) => [label, { category }]),
  ];
}

export function renderTabs(ui) {
  const { state, isRtl } = ui;
  const arrowKeys = isRtl ? ["ArrowRight", "ArrowLeft"] : ["ArrowLeft", "ArrowRight"];
  const onwheel = (event) => {
    const tabs = event.currentTarget;
    if (tabs.scrollWidth <= tabs.clientWidth) return;
    event.preventDefault();
    tabs.scrollLeft += event.deltaX + (isRtl ? -event.deltaY : event.deltaY);
  };
  return h(
    "div.tabs",
    { role: "tablist", onwheel, onkeydown: (event) => moveFocus(event, ".tab", ...arrowKeys)?.click() },
    listViews(ui).map(([label, view]) => {
      const isSelected = JSON.stringify(view) === JSON.stringify(state.view);
      return h(
        `button.tab ${isSelected ? "selected" : ""}`,
        { role: "tab", id: isSelected ? "tab" : null, "aria-selected": isSelected, tabindex: isSelected ? 0 : -1, onclick: () => ui.panel.selectView(view) },
        label,
        view.unread && state.count > 0 && h("span.count", {}, state.displayCount),
      );
    }),
  );
}

// Centres a tab once, when it becomes the selected one or is rendered again. scrollIntoView() would also scroll the page.
export function revealSelectedTab(root) {
  const tab = root.querySelector(".tab.selected");
  const tabs = tab?.parentNode;
  if (!tab || tabs.revealedTab === tab) return;
  tabs.revealedTab = tab;
  const getCenter = (element) => element.getBoundingClientRect().left + element.offsetWidth / 2;
  tabs.scrollLeft += getCenter(tab) - getCenter(tabs);
}
