// Arrow keys, Home and End move the focus among the `selector` elements. Returns the newly focused one.
export function moveFocus(event, selector, previousKey = "ArrowUp", nextKey = "ArrowDown") {
  const elements = [...event.currentTarget.querySelectorAll(selector)];
  const scope = event.target.closest(selector) ?? event.target.closest("li");
  const index = elements.findIndex((element) => scope?.contains(element));
  const nextElement = elements[{ [previousKey]: index - 1, [nextKey]: index + 1, Home: 0, End: elements.length - 1 }[event.key]];
  if (nextElement) event.preventDefault();
  nextElement?.focus();
  return nextElement;
}

// Wraps a Tab keydown around the ends of `container`.
export function trapFocus(container, event) {
  const controls = [...container.querySelectorAll("a, button, input, select")].filter(
    (control) => control.tabIndex >= 0 && !control.disabled && control.checkVisibility(),
  );
  const [firstControl, lastControl] = event.shiftKey ? [controls.at(-1), controls[0]] : [controls[0], controls.at(-1)];
  if (event.target !== lastControl && controls.includes(event.target)) return;
  event.preventDefault();
  firstControl?.focus();
}
