// Returns a function that restores the focus after a render. It follows a row that moved, and passes from a removed row to the adjacent one.
export function saveFocus(root) {
  const focused = root.activeElement;
  const getRows = () => [...root.querySelectorAll(".item")];
  const rowIndex = focused?.matches(".more") ? getRows().length : getRows().indexOf(focused?.closest(".item"));
  return () => {
    if (!focused || root.activeElement) return;
    const adjacentRow = rowIndex >= 0 && (getRows()[rowIndex] ?? getRows().at(-1))?.firstChild;
    (focused.isConnected ? focused : adjacentRow || root.querySelector(".panel") || root.firstChild)?.focus({ preventScroll: true });
  };
}
