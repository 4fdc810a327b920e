// Renders when the external channels send: frequency, quiet hours and their time zone.

import { h } from "../ui/dom.js";
import { getChannelLabel, renderSection, renderSelect, renderSetting, renderSwitch } from "./controls.js";

const FREQUENCIES = ["immediate", "hourly", "daily", "weekly", "off"];
const DEFAULT_QUIET_HOURS = { start: "22:00", end: "07:00" };

const getTimezone = (preferences) => preferences.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;

// The zone on the screen is saved too, because the server would otherwise use another.
const saveSchedule = (ui, getFields) => ui.save((preferences) => ({ timezone: getTimezone(preferences), ...getFields(preferences) }));

function renderFrequency(ui, channel) {
  const label = getChannelLabel(ui, channel);
  const options = FREQUENCIES.map((frequency) => [frequency, ui.t(frequency)]);
  const saveFrequency = (frequency) => saveSchedule(ui, () => ({ channels: { [channel]: { frequency } } }));
  return renderSetting(channel, label, renderSelect(`${ui.t("frequency")}: ${label}`, ui.preferences.channels[channel].frequency, options, saveFrequency));
}

function renderTimeInput(ui, name) {
  const { quietHours } = ui.preferences;
  const saveTime = ({ target: { value } }) => value && saveSchedule(ui, () => ({ quietHours: { ...quietHours, [name]: value } }));
  // A focused input keeps what the user typed, so an incomplete time is replaced on blur.
  const input = h("input.field", { type: "time", "aria-label": ui.t(name), value: quietHours[name], onchange: saveTime, onblur: ui.controller.scheduleRender });
  return renderSetting(name, ui.t(name), input);
}

function renderTimezone(ui) {
  const timezone = getTimezone(ui.preferences);
  const options = [...new Set([timezone, ...Intl.supportedValuesOf("timeZone")])].sort().map((name) => [name, name.replaceAll("_", " ")]);
  return renderSetting("timezone", ui.t("timezone"), renderSelect(ui.t("timezone"), timezone, options, (name) => ui.save(() => ({ timezone: name }))));
}

export function renderSchedule(ui) {
  const { t, externalChannels, preferences: { quietHours } } = ui;
  if (!externalChannels.length) return;
  const toggleQuietHours = () => saveSchedule(ui, () => ({ quietHours: quietHours ? null : DEFAULT_QUIET_HOURS }));
  return [
    renderSection("frequency", t("frequency"), externalChannels.map((channel) => renderFrequency(ui, channel))),
    renderSection(
      "quiet-hours",
      null,
      renderSetting("switch", [t("quietHours"), h("span.hint", {}, t("quietHoursHint"))], renderSwitch(t("quietHours"), !!quietHours, toggleQuietHours)),
      quietHours && ["start", "end"].map((name) => renderTimeInput(ui, name)),
      renderTimezone(ui),
    ),
  ];
}
