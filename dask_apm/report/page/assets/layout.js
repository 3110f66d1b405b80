// Places for a graph's labels within a given width, such that no two overlap.

const GAP = 24;
const LEAST_GAP = 15;

// Gives each box {width, height} its centre {x, y}. `links` are pairs of boxes. Returns the height.
function placeBoxes(boxes, links, width) {
  const near = new Map(boxes.map((box) => [box, []]));
  for (const [one, other] of links) {
    near.get(one).push(other);
    near.get(other).push(one);
  }
  const groups = [];
  const waiting = new Set(boxes);
  for (const box of waiting) {
    groups.push([...hopsFrom(box, near).keys()]);
    for (const member of groups.at(-1)) waiting.delete(member);
  }
  groups.sort((one, other) => other.length - one.length);
  for (const group of groups) {
    placeByStress(group, near);
    scaleToLabels(group, width);
    pushApart(group, width);
    untangle(group, near, width);
  }
  return pack(groups, width);
}

function hopsFrom(start, near) {
  const hops = new Map([[start, 0]]);
  for (const [box, distance] of hops) {
    for (const other of near.get(box)) if (!hops.has(other)) hops.set(other, distance + 1);
  }
  return hops;
}

// Stochastic descent on the distances' errors, the short ones most. The long axis ends upright.
function placeByStress(group, near) {
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const terms = group.flatMap((one, at) => {
    const hops = hopsFrom(one, near);
    return group
      .slice(at + 1)
      .map((other) => ({ one, other, hops: hops.get(other), turn: random() }));
  });
  terms.sort((one, other) => one.turn - other.turn);
  for (const box of group) Object.assign(box, { x: random(), y: random() });
  for (let rate = group.length ** 2 / 4; rate > 0.02; rate *= 0.8) {
    for (const { one, other, hops } of terms.reverse()) {
      const [x, y] = [one.x - other.x, one.y - other.y];
      const move =
        (Math.min(rate / hops ** 2, 1) * (1 - hops / (Math.sqrt(x * x + y * y) || 1e-9))) / 2;
      one.x -= move * x;
      one.y -= move * y;
      other.x += move * x;
      other.y += move * y;
    }
  }
  const [midX, midY] = [mean(group, (box) => box.x), mean(group, (box) => box.y)];
  const skew = mean(group, (box) => 2 * (box.x - midX) * (box.y - midY));
  const excess = mean(group, (box) => (box.x - midX) ** 2 - (box.y - midY) ** 2);
  const angle = Math.PI / 2 - Math.atan2(skew, excess) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  for (const box of group) [box.x, box.y] = [cos * box.x - sin * box.y, sin * box.x + cos * box.y];
}

const mean = (items, value) => items.reduce((sum, item) => sum + value(item), 0) / items.length;

function extent(group, axis, size) {
  const low = Math.min(...group.map((box) => box[axis] - box[size] / 2));
  return [low, Math.max(...group.map((box) => box[axis] + box[size] / 2)) - low];
}

// A large group lies down if it has the room, and one that is too wide grows taller.
function scaleToLabels(group, width) {
  const span = (axis) =>
    Math.max(...group.map((b) => b[axis])) - Math.min(...group.map((b) => b[axis]));
  const across = mean(group, (box) => box.width) + GAP;
  const down = mean(group, (box) => box.height) + GAP;
  const room = Math.max(width - across, 1);
  if (group.length > 15 && span("y") * across < 1.2 * room) {
    for (const box of group) [box.x, box.y] = [box.y, box.x];
  }
  const squeeze = Math.min(1, room / (span("x") * across));
  for (const box of group) {
    box.x *= across * squeeze;
    box.y *= (1.1 * down) / Math.sqrt(squeeze);
  }
  const [left, size] = extent(group, "x", "width");
  for (const box of group) box.x += (width - size) / 2 - left;
}

// How far apart two boxes are, in units of the room that they need.
const reach = (one, other) =>
  Math.max(
    Math.abs(one.x - other.x) / ((one.width + other.width) / 2 + LEAST_GAP),
    Math.abs(one.y - other.y) / ((one.height + other.height) / 2 + LEAST_GAP),
  );
const within = (box, width) => Math.min(Math.max(box.x, box.width / 2), width - box.width / 2);

function pushApart(group, width) {
  for (let isCrowded = true; isCrowded;) {
    isCrowded = false;
    for (const box of group) box.x = within(box, width);
    group.forEach((one, at) => {
      for (const other of group.slice(at + 1)) {
        const apart = reach(one, other);
        if (apart >= 1) continue;
        isCrowded = true;
        const push = (1.25 - apart) / Math.max(apart, 0.05) / 3;
        const [x, y] = [push * (one.x - other.x), push * (one.y - other.y) + 0.1];
        [one.x, one.y, other.x, other.y] = [one.x + x, one.y + y, other.x - x, other.y - y];
      }
    });
    // Growing ensures an end.
    if (isCrowded) for (const box of group) box.y *= 1.003;
  }
}

// A line that runs behind a third word reads as two edges. Small steps clear most of them.
function untangle(group, near, width) {
  const links = group.flatMap((one, at) =>
    near.get(one).flatMap((other) => (group.indexOf(other) > at ? [[one, other]] : [])),
  );
  const faults = (box) =>
    links.filter((link) => hides(box, ...link)).length +
    near.get(box).reduce((sum, end) => sum + group.filter((own) => hides(own, box, end)).length, 0);
  for (const step of [12, 24, 40, 60, 20]) {
    for (const box of group) {
      let best = { x: box.x, y: box.y, n: faults(box) };
      const { x, y } = box;
      for (let turn = 0; turn < 8 && best.n; turn++) {
        box.x = x + 1.5 * step * Math.cos((turn * Math.PI) / 4);
        box.y = y + step * Math.sin((turn * Math.PI) / 4);
        box.x = within(box, width);
        if (group.some((other) => other !== box && reach(box, other) < 1)) continue;
        const n = faults(box);
        if (n < best.n) best = { x: box.x, y: box.y, n };
      }
      [box.x, box.y] = [best.x, best.y];
    }
  }
}

function hides(box, one, other) {
  if (box === one || box === other) return false;
  const [x, y] = [(other.x - one.x) / 2, (other.y - one.y) / 2];
  const [offX, offY] = [one.x + x - box.x, one.y + y - box.y];
  const [halfX, halfY] = [box.width / 2 + 2, box.height / 2 + 2];
  return (
    Math.abs(offX) < halfX + Math.abs(x) &&
    Math.abs(offY) < halfY + Math.abs(y) &&
    Math.abs(x * offY - y * offX) < halfX * Math.abs(y) + halfY * Math.abs(x)
  );
}

// Each group drops to the highest place that has room for it.
function pack(groups, width) {
  const skyline = new Array(Math.ceil(width + GAP) + 1).fill(0);
  for (const group of groups) {
    const [left, across] = extent(group, "x", "width");
    const [top, down] = extent(group, "y", "height");
    const needed = Math.min(Math.ceil(across + GAP), skyline.length);
    let best = { x: 0, y: Infinity };
    for (let x = 0; x + needed <= skyline.length; x += 4) {
      const y = Math.max(...skyline.slice(x, x + needed));
      if (y < best.y) best = { x, y };
    }
    skyline.fill(best.y + down + GAP, best.x, best.x + needed);
    for (const box of group) [box.x, box.y] = [box.x - left + best.x, box.y - top + best.y];
  }
  return Math.max(GAP, ...skyline) - GAP;
}
