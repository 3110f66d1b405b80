// What is shown, and the controls that change it. address.js describes the state.

const ADDRESS_DELAY = 150; // in milliseconds, since browsers limit how often it may change

let state = stateOf(location.hash);
let scene; // that is drawn
let drawnFor; // the state that the panels were last made for
let waiting; // the timer of a change to the address

byId("time").hidden = !content.timeline;
const graph = new Graph();
const topicList = topicListPanel(state, go);
const hasSelection = () => state.word !== undefined || state.edge !== undefined;

// A step that Back undoes. Another topic, word or edge ends the last selection.
function go(change, keepsChart = true) {
  const isSelection = ["topic", "word", "edge"].some((name) => name in change);
  const isOtherPicture = ["topic", "sign"].some((n) => n in change && change[n] !== state[n]);
  const before = state;
  closeDialogs();
  writeAddress("replaceState");
  history.replaceState({ focus: document.activeElement.id }, "");
  state = {
    ...state,
    ...((isSelection || isOtherPicture) && { word: undefined, edge: undefined }),
    ...(isOtherPicture && { count: undefined, camera: WHOLE_PICTURE }),
    ...change,
  };
  if (state.topic && scene?.centre !== sceneOf(state, Infinity).centre)
    state.camera = WHOLE_PICTURE;
  if (isSelection && state.topic && !graph.wouldShowSelection(state)) state.camera = WHOLE_PICTURE;
  writeAddress("pushState");

  const chart = keepsChart && "topic" in change && state.word === undefined && chartInView();
  const top = chart && chart.getBoundingClientRect().top;
  show(before.edge ? [`edge-${before.edge.number}`] : []);
  byId("selection").scrollTop = 0;
  if (chart) {
    scrollBy(0, chart.getBoundingClientRect().top - top);
  } else if (isSelection && hasSelection()) {
    bringSelectionIntoView();
  } else if ("topic" in change) {
    bringIntoView(byId("heading").getBoundingClientRect().top);
  }
}

// One of many small changes, as of the slider, which Back passes over.
function adjust(change, showPart) {
  state = { ...state, ...change };
  keepingFocus(showPart, []);
  clearTimeout(waiting);
  waiting = setTimeout(writeAddress, ADDRESS_DELAY, "replaceState");
}

function writeAddress(how) {
  clearTimeout(waiting);
  if (addressOf(state) !== (location.hash || "#")) history[how](null, "", addressOf(state));
}

// Someone who has scrolled down to a chart is comparing the topics in it.
function chartInView() {
  const isInView = (chart) => {
    const { top, bottom } = chart.getBoundingClientRect();
    return bottom > 100 && top < innerHeight - 150;
  };
  const hasScrolled = byId("heading").getBoundingClientRect().top < 0;
  return hasScrolled && ["time", "groups"].map(byId).find(isInView);
}

function bringIntoView(depth) {
  const selection = byId("selection");
  const floor =
    innerHeight - (getComputedStyle(selection).position === "fixed" ? selection.offsetHeight : 0);
  if (depth < 0 || depth > floor - 20) scrollBy(0, depth - floor / 3);
}

function bringSelectionIntoView() {
  const { y } = graph.placeOf(state.edge?.word ?? state.word);
  bringIntoView(byId("graph").getBoundingClientRect().top + y);
}

// The focus goes to the first of `heirs`, if the element with the id `focused` does not last.
function show(heirs = [], focused = undefined) {
  const [{ topic }, isChosen] = [state, hasSelection()];
  const showAll = () => {
    document.title = [topic && plainTitleOf(topic), content.title].filter(Boolean).join(" · ");
    document.body.classList.toggle("in-topic", Boolean(topic));
    byId("topic").hidden = !topic;
    byId("picker").value = topic?.number ?? "";
    byId("search").value = state.typed;
    byId("selection").classList.toggle("chosen", isChosen);
    if (!drawnFor || drawnFor.topic !== topic || drawnFor.column !== state.column) showPanels();
    showNavigation();
    showGraph();
    fill("selection", topic && selectionPanel(state, go));
  };
  keepingFocus(showAll, isChosen ? ["selection"] : [...heirs, "subject"], focused);
}

// All that does not depend on the selection.
function showPanels() {
  const { topic } = (drawnFor = state);
  fill("heading", headingPanel(topic));
  fill("summary", !topic && summaryPanel((chosen) => go({ topic: chosen }, false)));
  fill("leading", topic && leadingPanel(topic, go));
  fill("topic-documents", topic && passages && topicDocumentsPanel(topic, "below"));
  fill("groups", state.column && groupsPanel(state, go));
  fill("changes", content.changes && changesPanel(topic, go));
  showMap();
  if (content.timeline) showTimeline(topic, go);
}

function showNavigation() {
  const isSearching = Boolean(state.typed.trim());
  byId("overview").classList.toggle("searching", isSearching);
  if (isSearching) fill("overview", searchPanel(state, go));
  else if (!topicList.isConnected) fill("overview", topicList);
  const currentId = state.topic ? `topic-${state.topic.number}` : "all-topics";
  for (const entry of buttonsIn(topicList)) entry.ariaCurrent = entry.id === currentId;
  const [list, current] = [
    byId("overview"),
    document.querySelector("#overview .topic[aria-current=true], #all-topics[aria-current=true]"),
  ];
  if (!current) return;
  const lowest = current.offsetTop + current.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), current.offsetTop);
}

function showMap() {
  const open = (choice) => go(choice, false);
  fill("map", !state.topic && mapPanel(byId("heading").clientWidth, open));
}

function showGraph() {
  const { topic, sign, count } = state;
  scene = topic && graph.show(state, select);
  if (!topic) return;
  const { edges: all, n_opening: nOpening } = drawingOf(topic, sign);
  const value = Math.min(count ?? nOpening, all.length);
  Object.assign(byId("count"), { max: all.length, value, disabled: all.length < 2 });
  byId("shown").value = value;
  byId("sign").hidden = !topic.drawings.negative;
  document.querySelector(`#sign [value=${sign}]`).checked = true;
  fill("themes", scene.centre === undefined && themesPanel(drawingOf(topic, sign)));
  const tools = pictureTools(`topic-${topic.number}`, () => topicFigure(state));
  fill("hint", titled(quiet(hintPanel(topic, scene)), tools));
  const strongestFirst = [...scene.edges].sort((one, other) => one.number - other.number);
  fill(
    "listed",
    topic.edges.length > 0 && [
      titled(
        element("h3", {}, scene.edges.length ? "These edges, the strongest first" : "Other edges"),
        topic.n_edges > 0 &&
          tableTool(
            `topic-${topic.number}-edges`,
            () => edgeTable(topic, go),
            `Table of all ${whole(topic.n_edges)}`,
          ),
      ),
      edgeChips("edge", strongestFirst, state, (edge) => select({ edge })),
    ],
  );
}

// An edge of a word's star keeps that star.
const select = (choice) => go({ word: choice.edge && scene.centre, ...choice });
const moveCamera = (camera) => adjust({ camera }, () => graph.look(camera));

// By default about the middle of what is on the screen.
function zoomBy(factor, at) {
  const { top, bottom, width } = byId("graph").getBoundingClientRect();
  const y = (Math.max(top, 0) + Math.min(bottom, innerHeight)) / 2 - top;
  moveCamera(graph.zoomed(factor, at ?? { x: width / 2, y }));
}

function showPictures() {
  showMap();
  if (state.topic) graph.show(state, select);
  if (content.timeline) showTimeline(state.topic, go);
}

// The overview is printed with every topic's picture.
function showHandout() {
  const figures = state.topic
    ? []
    : listedTopics.map((topic) => topicFigure({ topic, sign: "both" }));
  fill("handout", figures.map(framed));
  if (!state.topic) fill("map", mapPanel(Infinity));
}

followGestures(byId("graph"), (across, down) => moveCamera(graph.panned(across, down)), zoomBy);
byId("zoom-in").onclick = () => zoomBy(ZOOM_STEP);
byId("zoom-out").onclick = () => zoomBy(1 / ZOOM_STEP);
byId("zoom-fit").onclick = () => moveCamera(WHOLE_PICTURE);
byId("count").oninput = ({ target }) => adjust({ count: target.valueAsNumber }, showGraph);
byId("sign").onchange = ({ target }) => go({ sign: target.value });
byId("picker").onchange = ({ target }) => go({ topic: topics[target.value] }, false);
byId("search").oninput = ({ target }) =>
  adjust({ typed: target.value, sought: undefined }, showNavigation);
byId("search").onkeydown = ({ key }) => {
  if (key === "Enter") document.querySelector("#overview.searching .topic")?.click();
};
addEventListener("popstate", () => {
  clearTimeout(waiting);
  closeDialogs();
  state = stateOf(location.hash);
  show([], history.state?.focus || "subject");
});
addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && !document.querySelector("dialog[open]")) go({ word: undefined });
});
addEventListener("resize", () => keepingFocus(showPictures, []));
addEventListener("beforeprint", showHandout);
addEventListener("afterprint", () => (fill("handout"), showPictures()));

fill("title", content.title);
fill("facts", factsPanel());
fill("holdings", holdingsPanel());
fill(
  "picker",
  topics.length > 1 && element("option", { value: "" }, "All topics"),
  listedTopics.map((topic) => element("option", { value: topic.number }, plainTitleOf(topic))),
);
show();
if (state.topic && state.camera !== WHOLE_PICTURE) {
  bringIntoView(byId("graph").getBoundingClientRect().top + graph.height / 2);
} else if (hasSelection()) {
  bringSelectionIntoView();
}
