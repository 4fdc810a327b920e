// Renders the grid of categories and types by channel. With only the inbox as a channel, each row has one switch.

import { getMuteFields } from "../preference-store.js";
import { h } from "../ui/dom.js";
import { BACK_ICON, CHECK_ICON, renderIcon } from "../ui/icons.js";
import { getChannelLabel, renderSwitch } from "./controls.js";

// `mutes` is the preferences, for all channels, or one of their channels.
const hasMute = (mutes, { category, type }) => (type ? mutes.mutedTypes.includes(type) : mutes.mutedCategories.includes(category));

// A row that is off on every channel is stored as one mute for all channels.
function getCellFields(preferences, option, toggledChannel, isMuted) {
  const scope = { category: option.category, type: option.type };
  const channelNames = Object.keys(option.channels);
  const isChannelMuted = (channel) =>
    channel === toggledChannel ? isMuted : hasMute(preferences, scope) || hasMute(preferences.channels[channel], scope);
  const isMutedEverywhere = channelNames.every(isChannelMuted);
  const channelFields = channelNames.map(
    (channel) => getMuteFields(preferences, { ...scope, channel }, !isMutedEverywhere && isChannelMuted(channel)).channels,
  );
  return { ...getMuteFields(preferences, scope, isMutedEverywhere), channels: Object.assign({}, ...channelFields) };
}

function renderCheckbox(ui, option, parentOption, channel) {
  const { label, channels } = option;
  // The catalog does not send this category or type on the channel.
  if (!channels[channel]) return;
  const isMuted = (candidate) => candidate.muted || candidate.channels[channel].muted;
  const isLocked = option.inherited || channels[channel].inherited || (parentOption && isMuted(parentOption));
  const isOn = !isMuted(option);
  return h(
    "button.checkbox",
    {
      role: "checkbox",
      "aria-label": `${label}: ${getChannelLabel(ui, channel)}`,
      "aria-checked": isOn,
      disabled: isLocked ? "" : null,
      onclick: () => ui.save((preferences) => getCellFields(preferences, option, channel, isOn)),
    },
    renderIcon(CHECK_ICON),
  );
}

// A type cannot be unmuted while its category is muted, nor a tenant's option while it is muted for all tenants.
function renderCells(ui, channels, option, parentOption) {
  const { category, type, label, muted, mutable, inherited } = option;
  if (!mutable) return h("td.locked", { colspan: channels.length || 1 }, ui.t("alwaysOn"));
  if (channels.length) return channels.map((channel) => h("td.cell", {}, renderCheckbox(ui, option, parentOption, channel)));
  const toggleMute = () => ui.save((preferences) => getMuteFields(preferences, { category, type }, !muted));
  return h("td.cell", {}, renderSwitch(label, !muted, toggleMute, inherited || parentOption?.muted));
}

function renderCategory(ui, channels, option) {
  const isExpanded = ui.screen.expandedCategory === option.category;
  const onclick = () => ui.screen.update({ expandedCategory: isExpanded ? null : option.category });
  const expandButton = h("button.expand", { "aria-expanded": isExpanded, onclick }, renderIcon(BACK_ICON), option.label);
  return h(
    "tbody.category",
    { key: option.category },
    h("tr.setting", {}, h("th", { scope: "row" }, expandButton), renderCells(ui, channels, option)),
    isExpanded &&
      option.types.map((type) => h("tr.setting type", {}, h("th", { scope: "row" }, type.label), renderCells(ui, channels, type, option))),
  );
}

export function renderGrid(ui) {
  const channels = ui.externalChannels.length ? ["in_app", ...ui.externalChannels] : [];
  const renderHeading = (channel) => h("th.channel", { scope: "col" }, getChannelLabel(ui, channel));
  return h(
    "table.grid",
    {},
    channels.length && h("thead", {}, h("tr", {}, h("td"), channels.map(renderHeading))),
    ui.preferences.categories.map((option) => renderCategory(ui, channels, option)),
  );
}
