// Words and the lines between them, as a topic's picture and the map both draw them.
// A box has a word's place and looks, in the pixels of the layout.

const BLUE = "#0072b2";
const ORANGE = "#d55e00";
const CHOSEN = "#ffe28a";
const CHANGED = "#8fdcb0";
const LARGEST_SCALE = 1.2;
const LONGEST_LABEL = 30;
const REACH = { line: 14, word: 4 }; // of a click, around what is seen

function shortLabel(word) {
  const letters = [...nameOf(word)];
  return letters.length > LONGEST_LABEL
    ? `${letters.slice(0, LONGEST_LABEL - 1).join("")}…`
    : nameOf(word);
}

// `screen` is "wide" or "narrow".
const boxesOf = (drawing, screen) =>
  drawing.words.map((word, at) => {
    const [[x, y], [width, height]] = [drawing[screen], drawing.sizes].map((axes) =>
      axes.map((axis) => axis[at]),
    );
    return { word, x, y, width, height, font: drawing.fonts[at] };
  });

// The left, the top, the width and the height.
function extentOf(boxes, margin) {
  const [[left, right], [top, bottom]] = Object.entries({ x: "width", y: "height" }).map(
    ([axis, size]) => [
      Math.min(...boxes.map((box) => box[axis] - box[size] / 2)) - margin,
      Math.max(...boxes.map((box) => box[axis] + box[size] / 2)) + margin,
    ],
  );
  return [left, top, right - left, bottom - top];
}

// Where the line towards `other` leaves the box.
function rim(box, other) {
  const [x, y] = box.port ?? [other.x - box.x, other.y - box.y];
  const part = Math.min(box.width / 2 / Math.abs(x), box.height / 2 / Math.abs(y));
  return [box.x + part * x, box.y + part * y];
}

const clickable = (className, { tip, onclick }, ...parts) =>
  Object.assign(shape("g", { class: className }, shape("title", {}, tip), parts), { onclick });

function wordShape(box) {
  const { x, y, width, height, font, isBold, fill, border, color = INK } = box;
  const [text, weight] = [shortLabel(box.word), isBold ? "bold" : "normal"];
  const size = font * Math.min(1, (0.95 * width) / textWidth(text, font, weight));
  const frame = (more) => ({
    ...{ x: x - width / 2 - more, y: y - height / 2 - more },
    ...{ width: width + 2 * more, height: height + 2 * more },
  });
  return clickable("word", box, [
    shape("rect", { ...frame(REACH.word), class: "reach", fill: "none" }),
    shape("rect", { ...frame(0), class: "ink", rx: 4, fill, stroke: border }),
    label(text, x, y, size, { "text-anchor": "middle", "font-weight": weight, fill: color }),
  ]);
}

// A line has its edge, and may have a color, a halo and `isDimmed`.
function networkShapes(boxes, lines) {
  const boxOf = new Map(boxes.map((box) => [box.word, box]));
  const strongest = Math.max(...lines.map(({ edge }) => Math.abs(edge.strength)));
  const lineShape = (line) => {
    const { edge, color, halo, isDimmed } = line;
    const [one, other] = endsOf(edge).map((word) => boxOf.get(word));
    const [[x1, y1], [x2, y2]] = [rim(one, other), rim(other, one)];
    const stroke = (more) => shape("line", { x1, y1, x2, y2, ...more });
    return clickable(edge.isFaint ? "line faint" : "line", line, [
      stroke({ class: "reach", "stroke-width": REACH.line }),
      halo && stroke({ class: "halo", stroke: halo, "stroke-width": 10 }),
      stroke({
        class: "ink",
        stroke: color ?? (edge.strength > 0 ? BLUE : ORANGE),
        "stroke-width": edge.isFaint
          ? 1.3
          : 1 + 2.8 * Math.sqrt(Math.abs(edge.strength) / strongest),
        "stroke-dasharray": edge.isFaint ? "2 3" : edge.strength > 0 ? undefined : "6 4",
        "stroke-opacity": (isDimmed ? 0.25 : 0.9) * (edge.isFaint ? 0.6 : 1),
      }),
    ]);
  };
  return [lines.map(lineShape), boxes.map(wordShape)];
}

function linesNote(edges) {
  const has = (test) => edges.some(test);
  return [
    has((edge) => edge.strength > 0) &&
      `A solid line joins words that share more ${UNIT}s than the topics predict.`,
    has((edge) => edge.strength < 0) &&
      "A dashed line joins words that share fewer than predicted.",
    has((edge) => edge.isFaint) && content.faint_note,
    has((edge) => edge.change) &&
      `An edge on green is new, or has a new sign, since version ${content.changes.old_version}.`,
  ]
    .filter(Boolean)
    .join(" ");
}
