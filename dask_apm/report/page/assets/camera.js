// Panning and zooming by mouse, finger and keyboard.

const ZOOM_STEP = 1.4;
const PAN_STEP = 60; // in pixels
const LEAST_DRAG = 5; // less is a click
const allowedZoom = (zoom) => Math.min(Math.max(zoom, 0.4), 5);

// From the element's top left corner.
function pointIn(target, { clientX, clientY }) {
  const { left, top } = target.getBoundingClientRect();
  return { x: clientX - left, y: clientY - top };
}

// `pan` is given pixels across and down, and `zoom` a factor and perhaps a point that stays put.
function followGestures(target, pan, zoom) {
  const pointers = new Map();
  let hasDragged = false;
  target.onpointerdown = (event) => {
    if (event.isPrimary) pointers.clear();
    hasDragged = pointers.size > 0;
    if (event.button === 0) pointers.set(event.pointerId, pointIn(target, event));
  };
  addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    const now = before && pointIn(target, event);
    const gap = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);
    if (!before || (!hasDragged && gap(before, now) < LEAST_DRAG)) return;
    hasDragged = true;
    pointers.set(event.pointerId, now);
    const other = [...pointers.values()].find((point) => point !== now);
    if (other) {
      zoom(gap(now, other) / (gap(before, other) || 1), other);
    } else if (event.pointerType !== "touch" || target.classList.contains("zoomed")) {
      pan(now.x - before.x, now.y - before.y);
    }
  });
  for (const ending of ["pointerup", "pointercancel"]) {
    addEventListener(ending, ({ pointerId }) => pointers.delete(pointerId));
  }
  target.addEventListener("click", (event) => hasDragged && event.stopPropagation(), true);
  // A plain wheel scrolls the page. A pinch on a touchpad comes as a wheel with Ctrl.
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(ZOOM_STEP ** Math.min(Math.max(-event.deltaY / 40, -1), 1), pointIn(target, event));
  };
  target.addEventListener("wheel", onWheel, { passive: false });
  target.onkeydown = (event) => {
    const move = {
      ArrowLeft: () => pan(PAN_STEP, 0),
      ArrowRight: () => pan(-PAN_STEP, 0),
      ArrowUp: () => pan(0, PAN_STEP),
      ArrowDown: () => pan(0, -PAN_STEP),
      "+": () => zoom(ZOOM_STEP),
      "=": () => zoom(ZOOM_STEP),
      "-": () => zoom(1 / ZOOM_STEP),
    }[event.key];
    if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    move();
  };
}
