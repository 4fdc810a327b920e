// Renders the selected view: its rows under day headings, or the reason why it is empty.

import { ignoreError } from "../api.js";
import { getSortKey } from "../store.js";
import { h } from "../ui/dom.js";
import { renderIcon } from "../ui/icons.js";
import { renderMessage } from "../ui/placeholders.js";
import { moveFocus } from "./keyboard.js";
import { ICONS } from "./icons.js";
import { renderRow } from "./row.js";

function renderEmptyView({ t, state, panel }) {
  const { unread, snoozed, archived, category } = state.view;
  if (unread && !category) return renderMessage("empty", ICONS.check, t("caughtUp"));
  const categoryLabel = state.preferences?.categories.find((option) => option.category === category)?.label;
  const viewLabel = categoryLabel ?? (snoozed ? t("snoozed") : archived && t("archived"));
  return renderMessage(
    "empty",
    snoozed ? ICONS.clock : archived ? ICONS.archive : ICONS.inbox,
    viewLabel ? t("emptyView", viewLabel) : t("empty"),
    viewLabel && state.count > 0 && h("button.chip", { onclick: () => panel.selectView({ unread: true }) }, t("showUnread", state.displayCount)),
  );
}

// A clicked item stays listed while its target is resolved or reported, even if it is outside the view.
function listItems({ state: { items }, panel: { activation } }) {
  if (!activation || items.some(({ id }) => id === activation.item.id)) return items;
  return [...items, activation.item].sort((a, b) => (getSortKey(a) < getSortKey(b) ? 1 : -1));
}

export function renderList(ui) {
  const { t, state, client, timeFormatter } = ui;
  const items = listItems(ui);
  if (!items.length && !state.hasMore) return renderEmptyView(ui);
  // Snoozed items display `snoozedUntil`, so they have no headings for the day of `activityAt`.
  const itemsByDay = Map.groupBy(items, (item) => !state.view.snoozed && new Date(item.activityAt).toDateString());
  return [
    h(
      "ul.list",
      { onkeydown: (event) => moveFocus(event, ".summary") },
      [...itemsByDay].map(([day, dayItems]) => [
        day && h("li.day", { key: day }, h("h3", {}, timeFormatter.formatDay(dayItems[0].activityAt))),
        dayItems.map((item) => renderRow(ui, item)),
      ]),
    ),
    state.hasMore && h("button.more", { onclick: () => client.loadMore().catch(ignoreError) }, t("more")),
  ];
}

export function renderNewItemsButton({ t, panel: { viewport } }) {
  const { newItemCount } = viewport;
  const button = h("button.chip", { onclick: () => viewport.scrollToTop() }, renderIcon(ICONS.up), t("showNew", newItemCount));
  return newItemCount && h("div.new-items", {}, button);
}
