// Pan and zoom. A point p of the whole picture is shown at p × zoom + (x, y).

const ZOOM_STEP = 1.4;
const LEAST_DRAG = 5; // in pixels; less is a click
const allowedZoom = (zoom) => Math.min(Math.max(zoom, 0.4), 5);

// The point `at` of the screen stays where it is.
function zoomed(camera, factor, at) {
  const zoom = allowedZoom(camera.zoom * factor);
  const moved = (axis) => at[axis] - ((at[axis] - camera[axis]) * zoom) / camera.zoom;
  return { zoom, x: moved("x"), y: moved("y") };
}

// `move` is given a function from the old camera to the new, and `click` a point.
function followGestures(target, move, click) {
  const pointers = new Map();
  let hasDragged = false;
  target.onpointerdown = (event) => {
    if (event.isPrimary) pointers.clear();
    hasDragged = pointers.size > 0;
    if (event.button === 0) pointers.set(event.pointerId, pointIn(target, event));
  };
  addEventListener("pointermove", (event) => {
    const [before, now] = [pointers.get(event.pointerId), pointIn(target, event)];
    const gap = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);
    if (!before || (!hasDragged && gap(before, now) < LEAST_DRAG)) return;
    hasDragged = true;
    pointers.set(event.pointerId, now);
    const other = [...pointers.values()].find((point) => point !== now);
    if (other) {
      move((camera) => zoomed(camera, gap(now, other) / (gap(before, other) || 1), other));
    } else if (event.pointerType !== "touch" || target.classList.contains("zoomed")) {
      move(({ zoom, x, y }) => ({ zoom, x: x + now.x - before.x, y: y + now.y - before.y }));
    }
  });
  for (const ending of ["pointerup", "pointercancel"]) {
    addEventListener(ending, ({ pointerId }) => pointers.delete(pointerId));
  }
  // Bokeh's own tap misses a slow click, and one that follows another quickly.
  target.onclick = (event) => hasDragged || click(pointIn(target, event));
  // A plain wheel scrolls the page. A pinch on a touchpad comes as a wheel with Ctrl.
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const factor = ZOOM_STEP ** Math.min(Math.max(-event.deltaY / 40, -1), 1);
    move((camera) => zoomed(camera, factor, pointIn(target, event)));
  };
  target.addEventListener("wheel", onWheel, { passive: false });
}
