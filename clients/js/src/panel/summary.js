// Renders the clickable area of an item, in the list and in a toast.

import { h } from "../ui/dom.js";
import { renderIcon } from "../ui/icons.js";
import { ICONS } from "./icons.js";

// Null for a link with any other scheme, such as javascript:.
export const getSafeLink = (link) => (/^(https?:)?\//i.test(link) ? link : null);

function renderImage(ui, item) {
  const glyph = renderIcon(ui.controller.properties.icons?.[item.icon] ?? ICONS[item.icon] ?? ICONS.bell);
  if (!item.latestActor) return h("span.icon", {}, glyph);
  const { name, avatar } = item.latestActor;
  // Without whitespace and invisible characters, such as bidirectional controls.
  const letters = name?.match(/[^\s\p{C}]/gu) ?? [];
  const hue = letters.reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
  const onerror = ({ target }) => (target.hidden = true);
  return h(
    "span.avatar",
    { "aria-hidden": true, "--hue": hue },
    letters[0]?.toUpperCase(),
    avatar && h("img", { key: avatar, src: avatar, alt: "", referrerpolicy: "no-referrer", onerror }),
    h("span.emblem", {}, glyph),
  );
}

function renderTime({ t, timeFormatter }, { activityAt, snoozedUntil }) {
  const time = snoozedUntil ?? activityAt;
  const text = snoozedUntil ? t("snoozedUntil", timeFormatter.formatUpcoming(time)) : timeFormatter.formatRelative(time);
  return h("time.time", { datetime: time, title: timeFormatter.formatFull(time) }, text);
}

export function renderSummary(ui, item) {
  const { t } = ui;
  const href = getSafeLink(item.link);
  const priority = item.priority.toLowerCase();
  const activateItem = (event) => event.button < 2 && ui.commands.activateItem(item, href, event);
  return h(
    `${href ? "a" : "button"}.summary ${priority}`,
    { href, onclick: activateItem, onauxclick: href && activateItem },
    renderImage(ui, item),
    h(
      "span.text",
      {},
      h("span.title", {}, h("span", {}, item.title)),
      h("span.body", {}, h("span", {}, item.body)),
      h("span.meta", {}, renderTime(ui, item), ["high", "critical"].includes(priority) && h("span.priority", {}, t(priority))),
    ),
    h("span.dot", item.read ? {} : { role: "img", "aria-label": t("unread") }),
  );
}
