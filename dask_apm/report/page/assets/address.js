// The whole view, as the part of the address after the #. Words go by their names.
//
//   topic          undefined for the overview
//   count, sign    of the edges that are drawn; no count is the opening picture
//   word, edge     the selection; an edge that was reached from a word keeps that word
//   typed, sought  the search, and the one of its words that is shown
//   column         whose groups are compared
//   camera         the zoom, and the middle of the view by its offset from the nearest word, which
//                  means the same on any screen

const WHOLE_PICTURE = { zoom: 1, x: 0, y: 0 };

function addressOf({ topic, count, sign, word, edge, typed, sought, column, camera }) {
  const [from, to] = edge ? endsOf(edge).map(nameOf) : [];
  const view = [camera.zoom.toFixed(2), camera.x.toFixed(0), camera.y.toFixed(0)].join("_");
  const parts = {
    topic: topic?.number,
    edges: count,
    sign: sign === "both" ? undefined : sign,
    word: nameOf(word),
    from,
    to,
    search: typed || undefined,
    found: nameOf(sought),
    column: column === content.groups[0] ? undefined : column.column,
    view: camera.near === undefined ? undefined : view,
    near: nameOf(camera.near),
  };
  return `#${new URLSearchParams(Object.entries(parts).filter(([, part]) => part !== undefined))}`;
}

// Whatever this page does not have is left out.
function stateOf(address) {
  const parts = new URLSearchParams(address.slice(1));
  const natural = (name) => (/^\d+$/.test(parts.get(name)) ? Number(parts.get(name)) : undefined);
  const topic = topics[topics.length === 1 ? 0 : natural("topic")];
  const [word, from, to, sought, near] = ["word", "from", "to", "found", "near"].map((name) =>
    wordCalled.get(parts.get(name)),
  );
  const [zoom, x, y] = (parts.get("view") ?? "").split("_").map(Number);
  return {
    topic,
    count: natural("edges") || undefined,
    sign: ["attract", "repel"].find((sign) => sign === parts.get("sign")) ?? "both",
    word: topic?.words.has(word) ? word : undefined,
    edge: topic && edgeBetween(topic, from, to),
    typed: parts.get("search") ?? "",
    sought,
    column: content.groups.find((kept) => kept.column === parts.get("column")) ?? content.groups[0],
    camera: Number.isFinite(zoom + x + y + near)
      ? { zoom: allowedZoom(zoom), near, x, y }
      : WHOLE_PICTURE,
  };
}
