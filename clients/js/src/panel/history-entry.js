// A session history entry for the full-screen panel, so that Back closes the panel instead of leaving the page.

const isCurrentEntry = () => !!history.state?.tidingsPanel;

export class HistoryEntry {
  #isActive = false;
  #onBack;
  #removal;

  constructor(onBack) {
    this.#onBack = onBack;
  }

  setActive(isActive) {
    if (isActive === this.#isActive) return;
    this.#isActive = isActive;
    // The copied state keeps the entry valid for the host's router.
    if (isActive && !isCurrentEntry()) history.pushState({ ...history.state, tidingsPanel: true }, "");
    // Deferred, because the host may navigate in the task that closed the panel.
    if (!isActive) setTimeout(() => this.#isActive || this.remove());
  }

  // Resolves when the entry is no longer current. A navigation that started earlier would be undone.
  remove() {
    if (!isCurrentEntry()) return;
    return (this.#removal ??= new Promise((resolve) => {
      addEventListener("popstate", () => resolve((this.#removal = null)), { once: true });
      history.back();
    }));
  }

  handlePopState() {
    if (this.#isActive && !isCurrentEntry()) this.#onBack();
  }
}
