// What the two Bokeh figures have in common.

async function embed(name) {
  const views = await Bokeh.embed.embed_item(content.figures[name], name);
  const embedded = Bokeh.documents.at(-1);
  return { named: (model) => embedded.get_model_by_name(model), view: [...views.roots][0] };
}

function setRows(source, rows) {
  const columns = source.columns().map((name) => [name, rows.map((row) => row[name])]);
  source.data = Object.fromEntries(columns);
}

// From the element's top left corner.
function pointIn(target, { clientX, clientY }) {
  const { left, top } = target.getBoundingClientRect();
  return { x: clientX - left, y: clientY - top };
}
