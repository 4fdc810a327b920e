// The state and the layout of the preferences screen.

import { isItemOfReference } from "../store.js";
import { h } from "../ui/dom.js";
import { renderLoading } from "../ui/placeholders.js";
import { renderSection, renderSetting, renderSwitch } from "./controls.js";
import { renderGrid } from "./grid.js";
import { renderSchedule } from "./schedule.js";

function renderMutedThreads({ t, state, preferences: { mutedRefs }, save }) {
  const getKey = ({ type, id, tenant }) => JSON.stringify([type, id, tenant]);
  const renderThread = (ref) => {
    const label = state.items.find((item) => isItemOfReference(item, ref))?.title ?? [ref.tenant, ref.type, ref.id].filter(Boolean).join(" · ");
    const unmute = () => save((preferences) => ({ mutedRefs: preferences.mutedRefs.filter((other) => getKey(other) !== getKey(ref)) }));
    return renderSetting(getKey(ref), label, h("button.chip", { "aria-label": `${t("unmute")}: ${label}`, onclick: unmute }, t("unmute")));
  };
  return mutedRefs.length && renderSection("threads", t("mutedThreads"), mutedRefs.map(renderThread));
}

export class PreferencesScreen {
  expandedCategory = null;
  // The result of client.getPushState(): undefined until it is requested, and null until it is known.
  pushState;
  isPushPending = false;
  #controller;

  constructor(controller) {
    this.#controller = controller;
    this.client = controller.client;
  }

  update(fields) {
    Object.assign(this, fields);
    this.#controller.render();
  }

  // Browsers show the permission prompt only after a click.
  #togglePush = async () => {
    const { element, reportFailure } = this.#controller;
    if (this.isPushPending) return;
    const request =
      this.pushState === "subscribed" ? this.client.disablePush() : this.client.enablePush(element.getAttribute("service-worker") ?? undefined);
    this.update({ isPushPending: true });
    this.update({ pushState: (await reportFailure(request)) ?? this.pushState, isPushPending: false });
  };

  #renderPush({ t }) {
    if (this.pushState === undefined) {
      this.pushState = null;
      this.client.getPushState().then((pushState) => this.update({ pushState }), () => (this.pushState = undefined));
    }
    if (!this.pushState || this.pushState === "unavailable") return;
    const isDenied = this.pushState === "denied";
    const isOn = (this.pushState === "subscribed") !== this.isPushPending;
    const label = [t("push"), isDenied && h("span.hint", {}, t("pushDenied"))];
    return renderSection("push", null, renderSetting("push", label, renderSwitch(t("push"), isOn, this.#togglePush, isDenied)));
  }

  render(baseContext) {
    const { preferences } = baseContext.state;
    if (!preferences) return renderLoading(baseContext);
    const externalChannels = Object.keys(preferences.channels).filter((channel) => channel !== "in_app");
    const save = (getFields) => this.#controller.reportFailure(this.client.updatePreferences(getFields));
    const ui = { ...baseContext, screen: this, preferences, externalChannels, save };
    return [renderGrid(ui), externalChannels.includes("web_push") && this.#renderPush(ui), renderSchedule(ui), renderMutedThreads(ui)];
  }
}
