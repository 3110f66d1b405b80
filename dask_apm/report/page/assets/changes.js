// What a re-fit changed in a topic, and in the whole model.

function changesPanel({ changes }) {
  if (!changes) return null;
  const list = (heading, items, n = items.length) =>
    items.length > 0 && [
      element("h4", {}, heading),
      element("p", { className: "plain" }, commas(items), andMore(n - items.length)),
    ];
  const weight = (edge) => (edge.change === "vanished" ? edge.old_weight : edge.new_weight);
  const edges = (change) =>
    list(
      `Edges that ${change}`,
      changes.edges
        .filter((edge) => edge.change === change)
        .map((edge) => pair(edge.word, edge.neighbor, weight(edge) > 0)),
      changes[`n_${change.replace(" ", "_")}`],
    );
  // A summary in format 1 has only their numbers.
  const vocabulary = (change) =>
    list(
      `Words that ${change} the whole model`,
      (content.changes[`words_${change}`] ?? []).map(isolated),
      content.changes[`n_words_${change}`],
    );
  // Earlier releases stored only the topics' own.
  const overall = (way) =>
    list(
      `Words ${way} in the whole model`,
      (content.changes[`${way}_words`] ?? []).map(isolated),
    );
  const beyond = content.changes.rising_words ? ", beyond the whole model" : "";
  return [
    element("h3", {}, `Since version ${content.changes.old_version}`),
    quiet(
      `The topic was ${percent(changes.old_prevalence)} of the corpus. `,
      `${percent(changes.word_shift)} of its tokens moved to other words.`,
    ),
    list(`Rising words${beyond}`, changes.rising_words.map(isolated)),
    list(`Falling words${beyond}`, changes.falling_words.map(isolated)),
    ["appeared", "vanished", "changed sign"].map(edges),
    content.changes_note && changes.edges.length > 0 && quiet(content.changes_note),
    ["rising", "falling"].map(overall),
    ["entered", "left"].map(vocabulary),
  ];
}
