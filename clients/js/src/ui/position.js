// Positions the panel, the toasts and menus so that each is entirely inside the visible viewport.

const GAP = 8;
const MIN_PANEL_HEIGHT = 360;

const clamp = (value, min, max) => Math.max(min, Math.min(value, max));

// Equal to the media query in elements.css.
export const isPhoneViewport = () => matchMedia("(max-width: 480px)").matches;

// On a phone, a wide page makes the layout viewport larger than the screen. Pinch zoom is ignored, so that it magnifies.
function getViewport() {
  const zoom = Math.max(1, visualViewport.scale);
  const [width, height] = [visualViewport.width * zoom, visualViewport.height * zoom];
  const left = clamp(visualViewport.offsetLeft, 0, innerWidth - width);
  const top = clamp(visualViewport.offsetTop, 0, innerHeight - height);
  return new DOMRect(left, top, width, height);
}

function setPosition(popover, left, top, maxHeight, isAbove) {
  // An upward popover is translated by its own height, which changes with its content.
  for (const [name, value] of Object.entries({ left, top, "max-height": maxHeight })) popover.style.setProperty(`--${name}`, `${value}px`);
  popover.toggleAttribute("data-above", !!isAbove);
}

// Below or above the anchor if `minHeight` fits there, else beside it.
function positionPopover(popover, anchor, viewport, minHeight) {
  const { left, right, top, bottom } = anchor.getBoundingClientRect();
  const width = popover.offsetWidth;
  const findLeft = (candidates) => {
    if (anchor.matches(":dir(rtl)")) candidates.reverse();
    const fittingLeft = candidates.find((x) => x >= viewport.left && x + width <= viewport.right);
    return clamp(fittingLeft ?? candidates[0], viewport.left + GAP, viewport.right - width - GAP);
  };
  // The panel scrolls away with the bell. Toasts stay in the viewport.
  const overflow = popover.matches(".toasts") ? 0 : Infinity;
  const belowTop = Math.max(bottom, viewport.top - overflow) + GAP;
  const aboveBottom = Math.min(top, viewport.bottom + overflow) - GAP;
  const [spaceBelow, spaceAbove] = [viewport.bottom - GAP - belowTop, aboveBottom - viewport.top - GAP];
  if (spaceBelow >= minHeight) return setPosition(popover, findLeft([right - width, left]), belowTop, spaceBelow);
  if (spaceAbove >= minHeight) return setPosition(popover, findLeft([right - width, left]), aboveBottom, spaceAbove, true);
  setPosition(popover, findLeft([left - width - GAP, right + GAP]), viewport.top + GAP, viewport.height - 2 * GAP);
}

export function positionPopovers(root) {
  for (const popover of root.querySelectorAll("[popover]")) {
    const viewport = getViewport();
    popover.style.setProperty("--viewport-width", `${viewport.width}px`);
    if (popover.matches(".menu")) positionPopover(popover, popover.previousSibling, viewport, popover.scrollHeight + 2);
    else if (popover.matches(".panel") && isPhoneViewport()) setPosition(popover, viewport.left, viewport.top, viewport.height);
    else positionPopover(popover, root.querySelector(".bell"), viewport, MIN_PANEL_HEIGHT);
  }
}
