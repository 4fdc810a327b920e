// The list's scroll position. It keeps the row under the pointer stationary, rejects clicks that were
// made just after a layout shift, and loads the next page.

import { ignoreError } from "../api.js";

// A person cannot react to a moved row within this time.
const REACTION_TIME_MS = 500;

const getTop = (element) => element.getBoundingClientRect().top;

export class ListViewport {
  // The number of rows that arrived above the visible ones.
  newItemCount = 0;
  #controller;
  #root;
  // The first row's id when the list was last scrolled to the top.
  #topId;
  #pointerRow;
  #clickedRow;
  // {time, isTouchOnly} of the last layout shift that changed the row under the pointer or on a touch screen.
  #shift;
  #loadMoreObserver;

  constructor(controller) {
    const { root } = controller;
    this.#controller = controller;
    this.#root = root;
    this.#loadMoreObserver = new IntersectionObserver((entries) => {
      const { client } = controller;
      if (entries.at(-1).isIntersecting && !client?.state.error) client?.loadMore().catch(ignoreError);
    });
    root.addEventListener("click", this.#filterClick, true);
    root.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
    root.addEventListener("scroll", () => this.#countNewItems(), true);
    root.addEventListener("wheel", () => this.#releaseLayout(), { passive: true });
    root.addEventListener("pointerover", ({ target, pointerType }) => {
      this.#pointerRow = pointerType === "touch" ? null : target.closest(".item");
      if (!target.closest(".content, .new-items")) this.#releaseLayout();
    });
    controller.element.addEventListener("pointerleave", () => {
      this.#pointerRow = null;
      this.#releaseLayout();
    });
  }

  scrollToTop() {
    this.#releaseLayout();
    this.#root.querySelector(".content").scrollTop = 0;
  }

  // Returns a function that restores the position after a patch.
  savePosition() {
    const content = this.#root.querySelector(".content");
    const rows = [...(content?.querySelectorAll(".item") ?? [])];
    // The loading state replaces the list during a revalidation, which would reset the scroll position.
    if (rows.length) content.savedScrollTop = content.scrollTop;
    const panelHeight = content?.parentNode.getBoundingClientRect().height;
    const pointerRow = rows.includes(this.#pointerRow) && this.#pointerRow;
    const contentTop = content && getTop(content);
    const visibleRows = rows.values().filter((row) => row.getBoundingClientRect().bottom > contentTop).take(10).toArray();
    const anchors = [pointerRow || [], visibleRows].flat().map((row) => ({ row, top: getTop(row), time: row.dataset.time }));

    return () => {
      if (content?.isConnected && !rows.length) content.scrollTop = content.savedScrollTop ?? 0;
      if (pointerRow?.isConnected) this.#anchorRow(content, anchors[0], panelHeight);
      else if (content?.isConnected) {
        // A bumped row is no anchor, because the list would follow it to the top.
        const anchor = anchors.find(({ row, time }) => row.isConnected && row.dataset.time === time);
        if (anchor && content.savedScrollTop > 0) content.scrollTop += getTop(anchor.row) - anchor.top;
        const hasShifted = pointerRow || (anchor && Math.abs(getTop(anchor.row) - anchor.top) > 1);
        const isCausedByClick = this.#clickedRow && !this.#clickedRow.isConnected && rows.includes(this.#clickedRow);
        if (hasShifted && !isCausedByClick) this.#shift = { time: performance.now(), isTouchOnly: !pointerRow };
      }
      this.#countNewItems();
      this.#loadMoreObserver.disconnect();
      const moreButton = this.#root.querySelector(".more");
      if (moreButton) this.#loadMoreObserver.observe(moreButton);
    };
  }

  // Scrolls by the distance that the row moved. If the list cannot scroll that far, padding extends it.
  #anchorRow(content, { row, top }, panelHeight) {
    if (Math.abs(getTop(row) - top) < 1) return;
    content.parentNode.style.height = `${panelHeight}px`;
    content.scrollTop += getTop(row) - top;
    const distance = getTop(row) - top;
    if (Math.abs(distance) < 1) return;
    const list = row.parentNode;
    const side = distance < 0 ? "paddingTop" : "paddingBottom";
    const unusedHeight = distance < 0 ? 0 : Math.max(0, content.clientHeight - list.offsetHeight);
    list.style[side] = `${parseFloat(getComputedStyle(list)[side]) + Math.abs(distance) + unusedHeight}px`;
    content.scrollTop += getTop(row) - top;
  }

  #releaseLayout() {
    this.#root.querySelector(".panel")?.style.removeProperty("height");
    this.#root.querySelector(".list")?.style.removeProperty("padding");
  }

  #countNewItems() {
    const ids = [...this.#root.querySelectorAll(".item")].map((row) => row.dataset.id);
    if (!(this.#root.querySelector(".content")?.scrollTop >= 1)) this.#topId = ids[0];
    const newItemCount = Math.max(0, ids.indexOf(this.#topId));
    if (newItemCount === this.newItemCount) return;
    this.newItemCount = newItemCount;
    this.#controller.scheduleRender();
  }

  // The second click of a double click targets the element that replaced the first click's target. Preferences do not move.
  #filterClick = (event) => {
    const row = event.target.closest(".item");
    const isRepeat = event.detail > 1 && event.target.closest(".item, .toast, .read-all, .undo");
    const shift = row && event.detail && this.#shift;
    const isAfterLayoutShift = shift && performance.now() - shift.time < REACTION_TIME_MS && (!shift.isTouchOnly || event.pointerType === "touch");
    if (isRepeat || isAfterLayoutShift) {
      event.preventDefault();
      event.stopPropagation();
    } else this.#clickedRow = row;
  };
}
