// Any list as a table that sorts, pastes into a spreadsheet and saves as CSV.
// A row is an object of texts and numbers by their headings. An empty cell is null.

const FIRST_ROWS = 500; // A browser needs seconds for many thousands.
const collator = new Intl.Collator(undefined, { numeric: true });

// An apostrophe keeps a spreadsheet from running a text as a formula.
function delimited(headings, rows, separator) {
  const cell = (value) => {
    if (typeof value !== "string") return value ?? "";
    const inert = value.replace(/^[=+@\t\r'-]/, "'$&");
    return /["\t\r\n,;]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
  };
  const lines = [headings, ...rows.map((row) => headings.map((heading) => row[heading]))];
  return lines.map((line) => `${line.map(cell).join(separator)}\r\n`).join("");
}

// `open` is given the place of a row that is chosen, among the `rows`.
function openTable(name, { title, rows, note, open }) {
  const headings = Object.keys(rows[0] ?? {}).filter((key) =>
    rows.some((row) => row[key] !== undefined),
  );
  const isNumeric = (heading) => rows.some((row) => typeof row[heading] === "number");
  const [places, body, rest] = [[...rows.keys()], element("tbody", {}), element("p", {})];
  const numeric = headings.map(isNumeric);
  let nShown = FIRST_ROWS;

  const line = (place) => {
    const cell = (heading, at) => {
      const value = rows[place][heading] ?? "";
      const shown = numeric[at] ? String(value) : isolated(value);
      const choose = () => open(place);
      const inner = open && at === 0 ? button("", "link", choose, null, shown) : shown;
      return element("td", { className: numeric[at] ? "figure" : "" }, inner);
    };
    return element("tr", {}, headings.map(cell));
  };
  const showRows = () => {
    body.replaceChildren(...places.slice(0, nShown).map(line));
    const showAll = () => ((nShown = rows.length), showRows());
    rest.replaceChildren(...(andMore("", rows.length - nShown, showAll) || []));
  };
  const header = (heading, at) => {
    const sort = () => {
      const isRising = cell.ariaSort ? cell.ariaSort === "descending" : !numeric[at];
      for (const other of cell.parentNode.children) other.ariaSort = null;
      cell.ariaSort = isRising ? "ascending" : "descending";
      const compare = numeric[at] ? (one, other) => one - other : collator.compare;
      const value = (place) => rows[place][heading] ?? (numeric[at] ? 0 : "");
      places.sort((one, other) => (isRising ? 1 : -1) * compare(value(one), value(other)));
      showRows();
    };
    const cell = element("th", { className: numeric[at] ? "figure" : "" }, tool("", heading, sort));
    return cell;
  };
  const text = (separator) =>
    delimited(
      headings,
      places.map((place) => rows[place]),
      separator,
    );
  // Without the mark of its encoding, Excel would misread the file.
  const saveCsv = () => save(new Blob(["\ufeff", text(",")], { type: "text/csv" }), `${name}.csv`);
  showRows();
  openDialog(
    title,
    [tool("", "Copy", () => copy(text("\t"))), tool("", "CSV", saveCsv)],
    quiet(`${counted(rows.length, "row")}. A heading sorts them. `, note),
    element("div", { className: "scrolling" }, [
      element("table", {}, element("thead", {}, element("tr", {}, headings.map(header))), body),
      rest,
    ]),
  );
}

// `make` gives what `openTable` takes.
const tableTool = (name, make, text = "Table") =>
  tool(`table-${name}`, text, () => openTable(name, make()));

const edgeRow = (edge) => ({
  word: nameOf(edge.word),
  neighbor: nameOf(edge.neighbor),
  relation: edge.strength > 0 ? relation(edge) : "less often together",
  strength: edge.strength,
  support: edge.support,
  z_score: edge.z_score,
  change: edge.change,
});

// Those of the topic's graph, or only those of one word.
function edgeTable(topic, go, word) {
  const graph = topic.edges.filter((edge) => !edge.isFaint);
  const edges = graph.filter((edge) => word === undefined || touches(edge, word));
  return {
    title: [
      word === undefined ? "Edges of " : ["Edges of ", quoted(nameOf(word)), " in "],
      titleOf(topic),
    ],
    rows: edges.map(edgeRow),
    note:
      graph.length < topic.n_edges &&
      `The page had room for ${whole(graph.length)} of the topic's ${whole(topic.n_edges)} edges. ` +
        "dask-apm export writes them all.",
    open: (place) => go({ edge: edges[place] }),
  };
}
