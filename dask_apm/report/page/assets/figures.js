// Fills the two Bokeh figures.

const MARGIN = 8;
const REACH = 10; // of a click, in pixels
const FONTS = [13, 24];
const LONGEST_LABEL = 30;
const ruler = document.createElement("canvas").getContext("2d");

async function embed(name) {
  await Bokeh.embed.embed_item(content.figures[name], name);
  const own = Bokeh.documents.at(-1);
  return (model) => own.get_model_by_name(model);
}

function setRows(source, rows) {
  const columns = source.columns().map((name) => [name, rows.map((row) => row[name])]);
  source.data = Object.fromEntries(columns);
}

// The same isolation as <bdi> gives, for a tooltip.
const apart = (word) => `\u2068${nameOf(word)}\u2069`;

function labelBox(word, size, room) {
  ruler.font = `${size}px sans-serif`;
  const letters = [...nameOf(word)];
  for (let n = Math.min(letters.length, LONGEST_LABEL); ; n--) {
    const label = letters.slice(0, n).join("") + (n < letters.length ? "…" : "");
    const width = ruler.measureText(label).width + 8;
    if (width <= room || n <= 1) return { word, label, size: `${size}px`, width, height: size + 6 };
  }
}

// Where the line towards `other` leaves the box.
function rim(box, other) {
  const [x, y] = [other.x - box.x, other.y - box.y];
  const part = Math.min(box.width / 2 / Math.abs(x), box.height / 2 / Math.abs(y));
  return [box.x + part * x, box.y + part * y];
}

// From a point to the line between two boxes.
function distance(x, y, one, other) {
  const [across, down] = [other.x - one.x, other.y - one.y];
  const along = ((x - one.x) * across + (y - one.y) * down) / (across ** 2 + down ** 2);
  const part = Math.min(Math.max(along, 0), 1);
  return Math.hypot(one.x + part * across - x, one.y + part * down - y);
}

class Graph {
  constructor(named, onSelect) {
    this.named = named;
    // Bokeh's own tap misses a slow click, and one that follows another quickly.
    byId("graph").onclick = ({ clientX, clientY, currentTarget }) => {
      const { left, top } = currentTarget.getBoundingClientRect();
      onSelect(this.choiceAt(clientX - left - MARGIN, clientY - top - MARGIN));
    };
  }

  // The word there, or else the nearest edge within reach.
  choiceAt(x, y) {
    const box = this.boxes.find(
      (own) => Math.abs(own.x - x) <= own.width / 2 && Math.abs(own.y - y) <= own.height / 2,
    );
    if (box) return { word: box.word };
    const gaps = this.links.map(([one, other]) => distance(x, y, one, other));
    return { edge: this.edges[gaps.indexOf(Math.min(REACH, ...gaps))] };
  }

  // `lone` words are drawn even without an edge.
  arrange(topic, edges, lone) {
    const width = byId("graph").clientWidth;
    const words = [...new Set([...edges.flatMap((edge) => [edge.word, edge.neighbor]), ...lone])];
    const key = JSON.stringify([topic.number, width, words, edges.map((edge) => edge.number)]);
    if (key === this.key) return;
    const root = (word) => Math.sqrt(topic.words.get(word)?.share ?? 0);
    const largest = Math.max(...words.map(root)) || 1;
    const room = width - 2 * MARGIN;
    const font = (word) => Math.round(FONTS[0] + ((FONTS[1] - FONTS[0]) * root(word)) / largest);
    const boxOf = new Map(words.map((word) => [word, labelBox(word, font(word), room)]));
    const links = edges.map((edge) => [boxOf.get(edge.word), boxOf.get(edge.neighbor)]);
    Object.assign(this, { key, topic, edges, links, boxes: [...boxOf.values()] });
    const height = Math.ceil(placeBoxes(this.boxes, links, room)) + 2 * MARGIN;
    byId("graph").style.height = `${height}px`;
    this.named("across").setv({ start: -MARGIN, end: width - MARGIN });
    this.named("down").setv({ start: height - MARGIN, end: -MARGIN });
  }

  paint({ word, edge: chosen }) {
    const hasChoice = word !== undefined || chosen !== undefined;
    const isLit = (edge) => !hasChoice || edge === chosen || touches(edge, word);
    const lit = new Set(this.edges.filter(isLit).flatMap((edge) => [edge.word, edge.neighbor]));
    const strongest = Math.max(...this.edges.map((edge) => Math.abs(edge.strength)));
    const line = (edge, at) => {
      const [one, other] = this.links[at];
      const [[x0, y0], [x1, y1]] = [rim(one, other), rim(other, one)];
      const attracts = edge.strength > 0;
      return {
        ...{ x0, y0, x1, y1 },
        width: 1.2 + (2.6 * Math.abs(edge.strength)) / strongest,
        color: attracts ? "#0072b2" : "#d55e00",
        dash: attracts ? "solid" : "dashed",
        alpha: isLit(edge) ? 0.9 : 0.25,
        halo: Number(edge === chosen),
        tip: `${apart(edge.word)} and ${apart(edge.neighbor)} ${relation(edge)}`,
      };
    };
    const label = (box) => {
      const isChosen = box.word === word || (chosen !== undefined && touches(chosen, box.word));
      return {
        ...box,
        color: !hasChoice || isChosen || lit.has(box.word) ? "#1c2127" : "#7b848e",
        fill: isChosen ? "#ffe28a" : "#ffffff",
        border: isChosen ? "#8a6d00" : "#ffffff",
        tip: `${apart(box.word)}: ${percent(this.topic.words.get(box.word)?.share ?? 0)} of the topic`,
      };
    };
    setRows(this.named("edges"), this.edges.map(line));
    setRows(this.named("words"), this.boxes.map(label));
  }

  // How far below the top of the screen a word is.
  depthOf(word) {
    const box = this.boxes.find((own) => own.word === word);
    return byId("graph").getBoundingClientRect().top + MARGIN + box.y;
  }
}

function paintTimeline(named, topic) {
  const { time, period, prevalence, n_documents: sizes } = content.timeline;
  const others =
    topics.length > 12 ? [] : prevalence.filter((_, number) => number !== topic.number);
  setRows(
    named("others"),
    others.map((own) => ({ time, prevalence: own })),
  );
  const point = (own, at) => ({
    time: time[at],
    prevalence: own,
    tip: `${period[at]}: ${percent(own)} of ${counted(sizes[at], "document")}`,
  });
  setRows(named("chosen"), prevalence[topic.number].map(point));
  const { unit, column, n_undated: undated } = content.timeline;
  fill(
    "time-heading",
    element("h3", {}, "Over time"),
    quiet(
      [`The topic's share of each ${unit}'s documents, by the column “`, isolated(column), "”."],
      others.length > 0 && " The other topics are grey.",
      undated > 0 && ` Left out: ${counted(undated, "document")} without a date.`,
    ),
  );
}
