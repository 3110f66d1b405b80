// The map of the whole corpus. A word or a line on it leads to its topic.

const LEAST_WIDE_MAP = 700; // of the room for the wide layout

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const clickable = (className, tip, onclick, ...parts) =>
  Object.assign(shape("g", { class: className }, shape("title", {}, tip), ...parts), { onclick });

function mapPicture(room, go) {
  const { words, labels, fonts, sizes, topics: owners } = content.map;
  const centres = content.map[room < LEAST_WIDE_MAP ? "narrow" : "wide"];
  const edges = content.map.edges.map(([topic, number]) => topics[topic].edges[number]);
  const widthOf = lineWidths(edges);
  const line = (edge, at) => {
    const topic = topics[content.map.edges[at][0]];
    const [[x1, y1], [x2, y2]] = endsOf(edge).map((word) => centres[words.indexOf(word)]);
    return clickable(
      edge.isFaint ? "line faint" : "line",
      `${plainPairOf(edge)} in ${plainTitleOf(topic)}`,
      () => go({ topic, edge }),
      shape("line", { x1, y1, x2, y2, class: "reach" }),
      shape("line", { x1, y1, x2, y2, "stroke-width": widthOf(edge) }),
    );
  };
  const label = (word, at) => {
    const [topic, [x, y], [width, height]] = [topics[owners[at]], centres[at], sizes[at]];
    const weight = owners[at] === owners[at - 1] ? "normal" : "bold";
    const font = fonts[at] * Math.min(1, (0.95 * width) / textWidth(labels[at], fonts[at], weight));
    const corner = { x: x - width / 2, y: y - height / 2 };
    return clickable(
      "word",
      `${apart(word)} in ${plainTitleOf(topic)}`,
      () => go({ topic, word }),
      shape("rect", { ...corner, width, height, rx: 4, fill: topic.tint }),
      shape("text", { x, y, "font-size": font, "font-weight": weight }, labels[at]),
    );
  };
  const [width, height] = [0, 1].map(
    (axis) => 1 + Math.max(...centres.map((centre, at) => centre[axis] + sizes[at][axis] / 2)),
  );
  const frame = {
    viewBox: `-1 -1 ${width + 1} ${height + 1}`,
    style: `max-width: ${LARGEST_SCALE * width}px`,
    role: "img",
    "aria-label": "The map of all topics, which are also listed below",
  };
  return shape("svg", frame, ...edges.map(line), ...words.map(label));
}

function mapPanel(room, go) {
  const key = (topic) =>
    button(`key-${topic.number}`, "chip", () => go({ topic }), false, [
      swatch(topic.color),
      `${topic.number}: `,
      isolated(topic.name),
    ]);
  const hasFaint = content.map.edges.some(([topic, edge]) => topics[topic].edges[edge].isFaint);
  return [
    mapPicture(room, go),
    chips(listedTopics.map(key)),
    quiet(
      "Each topic's own words have its color, and the leading one is bold. A line joins words ",
      `that share more ${UNIT}s than the topics predict. Select a word or a line to open its topic. `,
      hasFaint && content.faint_note,
    ),
  ];
}
