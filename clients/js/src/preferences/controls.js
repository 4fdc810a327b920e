// The controls and the layout that the sections of the preferences screen share.

import { h } from "../ui/dom.js";

export const getChannelLabel = ({ t }, channel) =>
  t({ in_app: "inApp", email: "email", web_push: "webPush", chat: "chat" }[channel] ?? channel) ?? channel;

export const renderSwitch = (label, isOn, onclick, isDisabled) =>
  h("button.switch", { role: "switch", "aria-label": label, "aria-checked": isOn, disabled: isDisabled ? "" : null, onclick });

// `options` is a list of [value, label].
export const renderSelect = (label, value, options, select) =>
  h(
    "select.field",
    { "aria-label": label, value, onchange: ({ target }) => select(target.value) },
    options.map(([optionValue, optionLabel]) => h("option", { key: optionValue, value: optionValue }, optionLabel)),
  );

export const renderSetting = (key, label, ...controls) => h("div.setting", { key }, h("span.label", {}, label), ...controls);

export const renderSection = (key, heading, ...children) => h("div.section", { key }, heading && h("h3.subheading", {}, heading), ...children);
