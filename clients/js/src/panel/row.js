// Renders one item of the list: its summary, the action buttons of its type, and the widget's own controls.

import { isItemOfReference } from "../store.js";
import { h } from "../ui/dom.js";
import { renderIcon, renderIconButton } from "../ui/icons.js";
import { ICONS } from "./icons.js";
import { renderMenuButton } from "./menu.js";
import { getSafeLink, renderSummary } from "./summary.js";

// After a choice, only the chosen action and the links remain.
function renderActionButtons({ t, commands }, item) {
  const { actions, completedAction } = item;
  if (!actions.length) return;
  const renderButton = (action) => {
    const href = getSafeLink(action.link);
    const onclick = (event) => commands.activateAction(item, action, href, event);
    return h(`${href ? "a" : "button"}.button ${action.style}`, { key: action.key, href, onclick }, action.label);
  };
  const completedLabel = actions.find(({ key }) => key === completedAction)?.label ?? t("completed");
  return h(
    "div.buttons",
    {},
    completedAction && h("span.completed", {}, renderIcon(ICONS.check), h("span.announcer", {}, `${t("completed")}: `), completedLabel),
    actions.filter(({ link }) => link || !completedAction).map(renderButton),
  );
}

function renderControls(ui, item) {
  const { t, commands, timeFormatter } = ui;
  const { id, read, archivedAt, snoozedUntil, refType } = item;
  const renderCommand = (name, command, icon) => renderIconButton(name, t(command), icon, () => commands[command](item));
  const createOption = (command, icon) => ({ name: command, label: t(command), icon, select: () => commands[command](item) });
  const listSnoozeOptions = () =>
    timeFormatter.getSnoozeOptions().map(([label, until]) => ({
      name: "snooze-option",
      label,
      detail: timeFormatter.formatUpcoming(until),
      select: () => commands.snooze(item, until),
    }));
  const listOtherOptions = () => {
    const isMuted = ui.state.preferences?.mutedRefs.some((ref) => isItemOfReference(item, ref));
    return [refType && (isMuted ? createOption("unmute", ICONS.bell) : createOption("mute", ICONS.mute)), createOption("delete", ICONS.delete)];
  };
  const otherOptions = renderMenuButton(ui, { key: `options ${id}`, name: "options", label: t("options"), icon: ICONS.options }, listOtherOptions);
  if (snoozedUntil) return [renderCommand("unsnooze", "unsnooze", ICONS.unarchive), otherOptions];
  return [
    read ? renderCommand("mark", "markUnread", ICONS.unread) : renderCommand("mark", "markRead", ICONS.check),
    !archivedAt && renderMenuButton(ui, { key: `snooze ${id}`, name: "snooze", label: t("snooze"), icon: ICONS.clock }, listSnoozeOptions),
    archivedAt ? renderCommand("archive", "unarchive", ICONS.unarchive) : renderCommand("archive", "archive", ICONS.archive),
    otherOptions,
  ];
}

export function renderRow(ui, item) {
  const { activation } = ui.panel;
  return h(
    `li.item ${item.read ? "read" : "unread"}`,
    { key: item.id, "data-id": item.id, "data-time": item.activityAt },
    renderSummary(ui, item),
    h("div.actions", { role: "group", "aria-label": item.title }, renderControls(ui, item)),
    renderActionButtons(ui, item),
    activation?.isUnavailable && activation.item.id === item.id && h("div.unavailable", { role: "alert" }, ui.t("unavailable")),
  );
}
