// A topic's picture, and the part of it that is in view.

const MARGIN = 8;
const LEAST_WIDE = 560; // of the room for the wide layout
const STAR = { font: 16, row: 38, gap: 60 };

// The first edges of the drawing, and those of the selection wherever the slider is.
function topicScene({ topic, sign, count, word, edge }, room) {
  const drawing = drawingOf(topic, sign);
  const edges = drawing.edges
    .map((number) => topic.edges[number])
    .filter(
      (link, at) => at < (count ?? drawing.n_opening) || link === edge || touches(link, word),
    );
  const shown = new Set([...drawing.words.slice(0, drawing.n_leading), ...edges.flatMap(endsOf)]);
  const boxes = boxesOf(drawing, room < LEAST_WIDE ? "narrow" : "wide").map((box, at) => ({
    ...box,
    isBold: at < drawing.n_leading,
    fill: content.theme_colors[drawing.themes[at]],
  }));
  return { edges, boxes: boxes.filter((box) => shown.has(box.word)) };
}

// A word that the drawing lacks, with its neighbors in a column beside it.
function starScene({ topic, word, edge }, room) {
  const centre = edge && !touches(edge, word) ? edge.word : word;
  const edges = [...new Set([...strongEdges(topic, centre), ...(edge ? [edge] : [])])];
  const boxAt = (shown, left, row) => {
    const [isBold, { font }] = [shown === centre, STAR];
    const needed = textWidth(shortLabel(shown), font, isBold ? "bold" : "normal") + 10;
    const width = Math.min(needed, (room - STAR.gap) / 2);
    const place = { x: left + width / 2, y: row * STAR.row, port: [isBold ? 1 : -1, 0] };
    return { word: shown, isBold, font, width, height: font + 8, ...place };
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

// `select` is given what is clicked. Without it, the picture is for paper.
function scenePicture({ topic, word: selected, edge: chosen }, { boxes, edges }, select) {
  const word = chosen ? undefined : selected;
  const hasChoice = word !== undefined || chosen !== undefined;
  const isLit = (edge) => !hasChoice || edge === chosen || touches(edge, word);
  const lit = new Set(edges.filter(isLit).flatMap(endsOf));
  const line = (edge) => {
    const lacks = select && isBare(topic, edge);
    return {
      edge,
      color: lacks ? "#9aa2ab" : undefined,
      halo: edge === chosen ? CHOSEN : edge.change && CHANGED,
      isDimmed: !isLit(edge),
      tip: plainPairOf(edge) + (lacks ? " (no documents in this page)" : ""),
      onclick: () => select?.({ edge }),
    };
  };
  const look = (box) => {
    const isChosen = box.word === word || (chosen !== undefined && touches(chosen, box.word));
    return {
      ...box,
      color: !hasChoice || isChosen || lit.has(box.word) ? INK : "#7b848e",
      fill: isChosen ? CHOSEN : (box.fill ?? "#ffffff"),
      border: isChosen ? "#8a6d00" : undefined,
      tip: `${apart(box.word)}: ${percent(shareOf(topic, box.word))} of the topic`,
      onclick: () => select?.({ word: box.word }),
    };
  };
  return picture(extentOf(boxes, MARGIN), networkShapes(boxes.map(look), edges.map(line)));
}

// As it is saved or printed: whole, and in the wide layout on any screen.
function topicFigure(state) {
  const [{ topic, sign }, scene] = [state, sceneOf(state, Infinity)];
  const themes = scene.centre === undefined ? drawingOf(topic, sign).theme_words : [];
  const nDrawn = scene.edges.filter((edge) => !edge.isFaint).length;
  return {
    title: plainTitleOf(topic),
    caption:
      `${evenPercent(topic.prevalence)} of the corpus. ${topic.edge_count}, with ${nDrawn} drawn. ` +
      (scene.centre === undefined ? "Leading words are bold. " : "") +
      linesNote(scene.edges),
    body: scenePicture(state, scene),
    keys: themes.map((words, theme) => [content.theme_colors[theme], words.map(nameOf).join(", ")]),
  };
}

class Graph {
  boxes = [];

  // Returns the scene.
  show(state, select) {
    this.width = byId("graph").clientWidth;
    const scene = sceneOf(state, this.width - 2 * MARGIN);
    const [left, top, across, down] = extentOf((this.boxes = scene.boxes), MARGIN);
    this.fit = Math.min(this.width / across, LARGEST_SCALE);
    this.height = Math.ceil(down * this.fit);
    this.middle = { x: left + across / 2, y: top + down / 2 };
    this.svg = scenePicture(state, scene, select);
    this.svg.onclick = ({ target }) => target === this.svg && select({ word: undefined });
    this.look(state.camera);
    fill("graph", this.svg);
    return scene;
  }

  look({ zoom, near, x, y }) {
    const box = this.boxOf(near);
    [this.zoom, this.scale] = [zoom, this.fit * zoom];
    this.centre = box ? { x: box.x + x, y: box.y + y } : this.middle;
    const [width, height] = [this.width / this.scale, this.height / this.scale];
    const view = [this.centre.x - width / 2, this.centre.y - height / 2, width, height];
    this.svg.setAttribute("viewBox", view.join(" "));
    byId("graph").classList.toggle("zoomed", zoom > 1);
  }

  // The camera after a move by so many pixels.
  panned(across, down, zoom = this.zoom) {
    const [x, y] = [this.centre.x - across / this.scale, this.centre.y - down / this.scale];
    const gap = (box) => Math.hypot(box.x - x, box.y - y);
    const box = this.boxes.reduce((best, other) => (gap(other) < gap(best) ? other : best));
    return { zoom, near: box.word, x: x - box.x, y: y - box.y };
  }

  // The point `at` of the graph's element stays where it is.
  zoomed(factor, at) {
    const zoom = allowedZoom(this.zoom * factor);
    const part = this.zoom / zoom - 1;
    return this.panned((at.x - this.width / 2) * part, (at.y - this.height / 2) * part, zoom);
  }

  boxOf(word) {
    return this.boxes.find((box) => box.word === word);
  }

  // In the pixels of the graph's element. Undefined for a word that is not drawn.
  placeOf(word) {
    const box = this.boxOf(word);
    const along = (axis, size) => (box[axis] - this.centre[axis]) * this.scale + size / 2;
    return box && { x: along("x", this.width), y: along("y", this.height) };
  }

  // Whether the camera, as it is, has the selected words in view.
  wouldShowSelection({ word, edge }) {
    const isInView = (at) =>
      at && at.x >= 0 && at.x <= this.width && at.y >= 0 && at.y <= this.height;
    const words = edge ? endsOf(edge) : word === undefined ? [] : [word];
    return words.every((end) => isInView(this.placeOf(end)));
  }
}
