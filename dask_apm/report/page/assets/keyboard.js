// Each list of buttons is one stop for Tab, and the focus outlasts a change of the page.

const buttonsIn = (list) => [...list.querySelectorAll("button")];

function makeTabStops() {
  for (const list of document.querySelectorAll(".roving")) {
    const buttons = buttonsIn(list);
    const stop =
      buttons.find((item) => item === document.activeElement) ??
      buttons.find((item) => item.ariaCurrent === "true") ??
      buttons[0];
    for (const item of buttons) item.tabIndex = item === stop ? 0 : -1;
  }
}

addEventListener("keydown", (event) => {
  const list = event.target.closest?.(".roving");
  if (!list || event.altKey || event.ctrlKey || event.metaKey) return;
  const buttons = buttonsIn(list);
  const at = buttons.indexOf(event.target);
  const [before, after] = [Math.max(at - 1, 0), Math.min(at + 1, buttons.length - 1)];
  const moves = { ArrowLeft: before, ArrowUp: before, ArrowRight: after, ArrowDown: after };
  const next = buttons[{ ...moves, Home: 0, End: buttons.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
  makeTabStops();
});

// If the focused element is gone afterwards, the first of `successors` that can be seen takes over.
function keepingFocus(change, successors, id = document.activeElement.id) {
  change();
  const heir = id && [id, ...successors].map(byId).find((node) => node?.getClientRects().length);
  if (heir) heir.focus({ preventScroll: true });
  makeTabStops();
}
