// What is shown, and the controls that change it.

const FIRST_EDGES = 40;
const LONE_WORDS = 15;

const topicInAddress = () => topics[location.hash.match(/^#topic=(\d+)$/)?.[1]];
const largest = topics.reduce((one, other) => (other.prevalence > one.prevalence ? other : one));
const state = {
  topic: topicInAddress() ?? largest,
  count: FIRST_EDGES,
  found: null, // the words that match a search, of which one is `sought`
  guest: undefined, // a word that is drawn with its edges, though they are not the strongest
};

byId("time").hidden = !content.timeline;
const graph = new Graph(await embed("graph"), (choice) => go(choice, true));
const timeline = content.timeline && (await embed("timeline"));

// Any change ends the last selection, unless it brings one.
function go(change, isFromGraph = false) {
  if (change.topic) history.replaceState(null, "", `#topic=${change.topic.number}`);
  Object.assign(state, { word: undefined, edge: undefined }, change);
  const stays = state.edge
    ? graph.edges.includes(state.edge)
    : isFromGraph && state.word !== undefined;
  if (!stays) state.guest = state.word ?? state.edge?.word;
  state.visitor = stays ? state.visitor : state.edge;
  show();
  byId("selection").scrollTop = 0;
  const word = state.word ?? state.edge?.word;
  if (word !== undefined) bringIntoView(graph.depthOf(word));
  else if (change.topic) bringIntoView(byId("heading").getBoundingClientRect().top);
}

function bringIntoView(depth) {
  const selection = byId("selection");
  const floor =
    innerHeight - (getComputedStyle(selection).position === "fixed" ? selection.offsetHeight : 0);
  if (depth < 0 || depth > floor - 20) scrollBy(0, depth - floor / 3);
}

function show() {
  const { topic } = state;
  const focused = document.activeElement.id;
  const edges = showGraph();
  if (timeline) paintTimeline(timeline, topic);
  showOverview();
  fill("heading", headingPanel(topic));
  fill("selection", selectionPanel(state, go));
  byId("selection").classList.toggle(
    "chosen",
    state.word !== undefined || state.edge !== undefined,
  );
  fill("changes", changesPanel(topic));
  fill("leading", leadingPanel(topic, go));
  fill(
    "listed",
    edges.length > 0 && [
      element("h3", {}, "Edges, the strongest first"),
      edgeChips(edges, state, go),
    ],
  );
  fill("topic-documents", content.evidence && topicDocumentsPanel(topic));
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

function showOverview() {
  fill("overview", (state.found ? searchPanel : overviewPanel)(state, go));
}

function showGraph() {
  const { topic, guest, visitor } = state;
  const sign = document.querySelector("#sign :checked").value;
  const available = strongestEdges(topic, sign, byId("common").checked);
  const edges = available.slice(0, state.count);
  Object.assign(byId("count"), {
    max: available.length,
    value: edges.length,
    disabled: available.length < 2,
  });
  byId("shown").value = edges.length;
  byId("controls").hidden = !topic.n_edges;
  const added = visitor ? [visitor] : edgesOf(topic, guest);
  const lone = [...(edges.length ? [] : topic.leading.slice(0, LONE_WORDS)), guest];
  graph.arrange(
    topic,
    [...new Set([...edges, ...added])],
    lone.filter((word) => word !== undefined),
  );
  graph.paint(state);
  const lack = topic.n_edges
    ? "The topic has no such edges."
    : (topic.empty_note ?? "This topic has no edges.");
  const hint = "Larger words are commoner, and thicker edges stronger. Select a word or an edge.";
  fill("hint", edges.length ? hint : `${lack} These are the topic's leading words.`);
  return edges;
}

byId("search").oninput = ({ target }) => {
  state.found = target.value.trim() ? findWords(target.value.trim()) : null;
  state.sought = state.found?.[0];
  showOverview();
};
byId("search").onkeydown = ({ key }) => {
  if (key === "Enter" && state.found) document.querySelector("#overview .topic")?.click();
};
byId("count").oninput = ({ target }) => go({ count: target.valueAsNumber });
byId("sign").onchange = byId("common").onchange = () => go({});
addEventListener("hashchange", () => topicInAddress() && go({ topic: topicInAddress() }));
addEventListener("keydown", ({ key }) => key === "Escape" && go({}));
addEventListener("resize", showGraph);

byId("common-label").hidden = content.words.length <= content.common_words;
fill("common-text", `only the ${content.common_words} commonest words`);
fill("facts", factsPanel());
show();
byId("overview").scrollTop = byId(`topic-${state.topic.number}`).offsetTop - 100;
