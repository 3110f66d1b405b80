// A topic's picture. Its words come with their places, which this scales to the screen.

const MARGIN = 8;
const REACH = 10; // of a click, in pixels
const LEAST_WIDE = 560; // of the room for the wide layout
const LARGEST_SCALE = 1.2;
const STAR = { font: 16, row: 38, gap: 60 };
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, font, style) {
  ruler.font = `${style} ${font}px sans-serif`;
  return ruler.measureText(text).width;
}

function lineWidths(edges) {
  const strongest = Math.max(...edges.map((edge) => Math.abs(edge.strength)));
  return (edge) => (edge.isFaint ? 1.3 : 1 + 2.8 * Math.sqrt(Math.abs(edge.strength) / strongest));
}

// The first edges of the drawing, and those of the selection wherever the slider is.
function topicScene({ topic, sign, count, word, edge }, room) {
  const drawing = drawingOf(topic, sign);
  const edges = drawing.edges
    .map((number) => topic.edges[number])
    .filter(
      (link, at) => at < (count ?? drawing.n_opening) || link === edge || touches(link, word),
    );
  const shown = new Set([...drawing.words.slice(0, drawing.n_leading), ...edges.flatMap(endsOf)]);
  const boxes = drawing.words.map((drawn, at) => {
    const [[x, y], [width, height]] = [
      drawing[room < LEAST_WIDE ? "narrow" : "wide"][at],
      drawing.sizes[at],
    ];
    const look = {
      label: drawing.labels[at],
      font: drawing.fonts[at],
      style: at < drawing.n_leading ? "bold" : "normal",
      fill: content.theme_colors[drawing.themes[at]],
    };
    return { word: drawn, x, y, width, height, ...look };
  });
  return { edges, boxes: boxes.filter((box) => shown.has(box.word)) };
}

// A word that the drawing lacks, with its neighbors in a column beside it.
function starScene({ topic, word, edge }, room) {
  const centre = edge && !touches(edge, word) ? edge.word : word;
  const edges = [...new Set([...strongEdges(topic, centre), ...(edge ? [edge] : [])])];
  const boxAt = (shown, left, row) => {
    const [label, style] = [nameOf(shown), shown === centre ? "bold" : "normal"];
    const width = Math.min(textWidth(label, STAR.font, style) + 10, (room - STAR.gap) / 2);
    const [y, height] = [row * STAR.row, STAR.font + 8];
    const port = [shown === centre ? 1 : -1, 0];
    return {
      word: shown,
      label,
      style,
      font: STAR.font,
      x: left + width / 2,
      y,
      width,
      height,
      port,
    };
  };
  const first = boxAt(centre, 0, (edges.length - 1) / 2);
  const rest = edges.map((line, row) => boxAt(otherEnd(line, centre), first.width + STAR.gap, row));
  return { edges, boxes: [first, ...rest], centre };
}

function sceneOf(state, room) {
  const { topic, sign, word, edge } = state;
  const drawing = drawingOf(topic, sign);
  const isInside =
    (word === undefined || drawing.words.includes(word)) &&
    (edge === undefined || drawing.edges.includes(edge.number));
  return (isInside ? topicScene : starScene)(state, room);
}

// Where the line towards `other` leaves the box.
function rim(box, other) {
  const [x, y] = box.port ?? [other.x - box.x, other.y - box.y];
  const part = Math.min(box.width / 2 / Math.abs(x), box.height / 2 / Math.abs(y));
  return [box.x + part * x, box.y + part * y];
}

function distance({ x, y }, { x0, y0, x1, y1 }) {
  const [across, down] = [x1 - x0, y1 - y0];
  const along = ((x - x0) * across + (y - y0) * down) / (across ** 2 + down ** 2);
  const part = Math.min(Math.max(along, 0), 1);
  return Math.hypot(x0 + part * across - x, y0 + part * down - y);
}

class Graph {
  constructor({ named }) {
    this.named = named;
    this.boxes = [];
  }

  // Returns the scene. Afterwards `boxes` and `lines` are in pixels of the graph's element.
  show(state) {
    const width = byId("graph").clientWidth;
    const scene = sceneOf(state, width - 2 * MARGIN);
    const [[left, across], [top, down]] = Object.entries({ x: "width", y: "height" }).map(
      ([axis, size]) => {
        const low = Math.min(...scene.boxes.map((box) => box[axis] - box[size] / 2));
        return [low, Math.max(...scene.boxes.map((box) => box[axis] + box[size] / 2)) - low];
      },
    );
    const fit = Math.min((width - 2 * MARGIN) / across, LARGEST_SCALE);
    const height = Math.ceil(down * fit) + 2 * MARGIN;
    const { zoom, x, y } = state.camera;
    this.boxes = scene.boxes.map((box) => ({
      ...box,
      x: ((box.x - left - across / 2) * fit + width / 2) * zoom + x,
      y: ((box.y - top) * fit + MARGIN) * zoom + y,
      ...Object.fromEntries(["width", "height", "font"].map((key) => [key, box[key] * fit * zoom])),
    }));
    byId("graph").style.height = `${height}px`;
    byId("graph").classList.toggle("zoomed", zoom > 1);
    this.named("across").setv({ start: 0, end: width });
    this.named("down").setv({ start: height, end: 0 });
    this.paint(state, scene.edges);
    return scene;
  }

  paint({ topic, word: selected, edge: chosen, camera }, edges) {
    const word = chosen ? undefined : selected;
    const hasChoice = word !== undefined || chosen !== undefined;
    const isLit = (edge) => !hasChoice || edge === chosen || touches(edge, word);
    const lit = new Set(edges.filter(isLit).flatMap(endsOf));
    const widthOf = lineWidths(edges);
    const line = (edge) => {
      const [one, other] = endsOf(edge).map((end) => this.boxOf(end));
      const [[x0, y0], [x1, y1]] = [rim(one, other), rim(other, one)];
      const attracts = edge.strength > 0;
      const isBare = content.passages && !hasDocuments(topic, edge);
      const tip = plainPairOf(edge);
      return {
        ...{ edge, x0, y0, x1, y1 },
        width: widthOf(edge) * Math.sqrt(camera.zoom),
        color: isBare ? "#9aa2ab" : attracts ? "#0072b2" : "#d55e00",
        dash: edge.isFaint ? "dotted" : attracts ? "solid" : "dashed",
        alpha: (isLit(edge) ? 0.9 : 0.25) * (edge.isFaint ? 0.6 : 1),
        halo: Number(edge === chosen),
        tip: isBare ? `${tip} (no documents in this page)` : tip,
      };
    };
    const label = (box) => {
      const isChosen = box.word === word || (chosen !== undefined && touches(chosen, box.word));
      const shrinking = Math.min(1, (0.95 * box.width) / textWidth(box.label, box.font, box.style));
      return {
        ...box,
        size: `${(box.font * shrinking).toFixed(1)}px`,
        color: !hasChoice || isChosen || lit.has(box.word) ? "#1c2127" : "#7b848e",
        fill: isChosen ? "#ffe28a" : (box.fill ?? "#ffffff"),
        border: isChosen ? "#8a6d00" : "#ffffff",
        tip: `${apart(box.word)}: ${percent(shareOf(topic, box.word))} of the topic`,
      };
    };
    this.lines = edges.map(line);
    setRows(this.named("edges"), this.lines);
    setRows(this.named("words"), this.boxes.map(label));
  }

  // Whether the camera, as it is, has the selected words in view.
  wouldShowSelection({ word, edge }) {
    const { clientWidth, clientHeight } = byId("graph");
    const isInView = (box) =>
      box && box.x >= 0 && box.x <= clientWidth && box.y >= 0 && box.y <= clientHeight;
    const words = edge ? endsOf(edge) : word === undefined ? [] : [word];
    return words.every((end) => isInView(this.boxOf(end)));
  }

  boxOf(word) {
    return this.boxes.find((box) => box.word === word);
  }

  // The word there, or else the nearest edge within reach.
  choiceAt(point) {
    const isOn = (box) =>
      Math.abs(box.x - point.x) <= box.width / 2 && Math.abs(box.y - point.y) <= box.height / 2;
    const word = this.boxes.find(isOn)?.word;
    if (word !== undefined) return { word };
    const gaps = this.lines.map((line) => distance(point, line));
    return { edge: this.lines[gaps.indexOf(Math.min(REACH, ...gaps))]?.edge };
  }
}
