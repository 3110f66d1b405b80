// The map of the whole corpus. A word or a line on it leads to its topic.

const LEAST_WIDE_MAP = 700; // of the room for the wide layout
const mapEdges = content.map ? content.map.edges.map(([topic, at]) => topics[topic].edges[at]) : [];
const mapNote = () =>
  `Each topic's own words have its color, and the leading one is bold. ${linesNote(mapEdges)}`;

function mapPicture(screen, go) {
  const owners = content.map.topics;
  const boxes = boxesOf(content.map, screen).map((box, at) => {
    const [topic, { word }] = [topics[owners[at]], box];
    const tip = `${apart(word)} in ${plainTitleOf(topic)}`;
    const look = { isBold: owners[at] !== owners[at - 1], fill: topic.tint };
    return { ...box, ...look, tip, onclick: () => go?.({ topic, word }) };
  });
  const lines = mapEdges.map((edge, at) => {
    const topic = topics[content.map.edges[at][0]];
    const tip = `${plainPairOf(edge)} in ${plainTitleOf(topic)}`;
    return { edge, halo: edge.change && CHANGED, tip, onclick: () => go?.({ topic, edge }) };
  });
  return picture(extentOf(boxes, 1), networkShapes(boxes, lines));
}

const mapFigure = () => ({
  title: `Map of ${topics.length} topics`,
  caption: mapNote(),
  body: mapPicture("wide"),
  keys: listedTopics.map((topic) => [topic.tint, `${topic.number}: ${topic.name}`]),
});

// `place` keeps the ids of two lists apart.
function topicKeys(place, current, go) {
  const key = (topic) =>
    button(`${place}-${topic.number}`, "chip", () => go({ topic }), topic === current, [
      swatch(topic.color),
      `${topic.number}: `,
      isolated(topic.name),
    ]);
  return chips(listedTopics.map(key));
}

function mapPanel(room, go) {
  const drawn = mapPicture(room < LEAST_WIDE_MAP ? "narrow" : "wide", go);
  drawn.style.maxWidth = `${LARGEST_SCALE * drawn.viewBox.baseVal.width}px`;
  Object.assign(drawn, {
    role: "img",
    ariaLabel: "The map of all topics, which are also listed below",
  });
  return [
    drawn,
    topicKeys("map-key", undefined, go),
    titled(
      quiet(mapNote(), onScreen(" Select a word or a line to open its topic.")),
      pictureTools("map", mapFigure),
    ),
  ];
}
