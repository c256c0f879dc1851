// Chain-of-Influence's two views of equation 15. A node is [step, variable].
const stepName = (step) => `${data.unit} ${short(step * data.width)}`;

function influenceOf(model, [t, i], [later, j]) {
  return model.contributions[t][i] * model.attention[t][later] * model.contributions[later][j];
}

// Equation 15 is a product, so all the nodes of a step share their k strongest predecessors.
function strongest(model, step, k, variables) {
  const sizes = model.contributions[step];
  return range(0, variables).sort((a, b) => sizes[b] - sizes[a]).slice(0, k).map((variable) => [step, variable]);
}

// From each node to the later one that it influences most, until the last step.
function forwardPath(model, anchor, variables) {
  const later = range(anchor[0] + 1, model.alpha.length).map((step) => strongest(model, step, 1, variables)[0]);
  if (!later.length) return [anchor];
  const next = later.reduce((a, b) => (influenceOf(model, anchor, b) > influenceOf(model, anchor, a) ? b : a));
  return [anchor, ...forwardPath(model, next, variables)];
}

function valueAt(model, [step, variable]) {
  const series = data.series.find(({ name }) => name === model.names[variable]);
  const n = series ? series.times.findLastIndex((time) => time < (step + 1) * data.width || time === data.length && step === model.alpha.length - 1) : -1;
  if (n < 0) return variable < model.measurable ? "not measured yet" : "on admission";
  return `${short(series.values[n])} ${series.unit} at ${data.unit} ${short(series.times[n])}`;
}

function drawGraph(model, columns, path, choose) {
  const nodes = [...columns.flat(), ...path], first = Math.min(...nodes.map(([step]) => step));
  const rows = [...new Set(nodes.map(([, variable]) => variable))].sort((a, b) => a - b);
  const last = model.alpha.length - 1, height = 26 * rows.length + 30, top = most(nodes.map(([t, i]) => model.contributions[t][i]));
  const x = scale([first, last], [160, 880]), at = ([step, variable]) => [x(step), 14 + 26 * rows.indexOf(variable)];
  const end = [965, (height - 30) / 2];
  const link = ([x1, y1], [x2, y2], style) =>
    svg("path", { d: `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`, fill: "none", ...style });
  const edges = columns.slice(1).flatMap((column, n) => columns[n].flatMap((from) => column.map((to) => [from, to])));
  const heaviest = most(edges.map((edge) => influenceOf(model, ...edge)));
  const circle = (colour) => (node) => {
    const [cx, cy] = at(node), r = 2.5 + 5.5 * Math.sqrt(model.contributions[node[0]][node[1]] / top || 0);
    const element = svg("circle", { cx, cy, r, fill: colour, stroke: "white", class: "node" },
      tip(`${model.names[node[1]]}, ${stepName(node[0])}: ${valueAt(model, node)}`));
    element.onclick = () => choose(node);
    return element;
  };
  const chain = { stroke: ORANGE, "stroke-width": 2.5, class: "chain" };
  return canvas(1000, height,
    rows.map((variable, r) => [
      label(140, 18 + 26 * r, model.names[variable], "end"),
      svg("path", { d: `M150 ${14 + 26 * r}H890`, stroke: "#eef1f4" }),
    ]),
    range(first, last + 1).filter((step) => (step - first) % Math.ceil((last - first + 1) / 12) === 0)
      .map((step) => label(x(step), height - 6, stepName(step))),
    edges.map((edge) => link(...edge.map(at),
      { stroke: BLUE, opacity: 0.45, "stroke-width": 0.2 + 3 * influenceOf(model, ...edge) / heaviest || 0.2, class: "edge" })),
    columns.at(-1).map((node) => link(at(node), end, { stroke: GREY, opacity: 0.6 })),
    path.map((node, n) => link(at(node), n + 1 < path.length ? at(path[n + 1]) : end, chain)),
    columns.flat().map(circle(BLUE)), path.map(circle(ORANGE)),
    svg("circle", { cx: end[0], cy: end[1], r: 9, fill: RED }), label(end[0], end[1] + 24, "risk"));
}

function influenceGraph(model) {
  const steps = model.alpha.length, view = html("div", { class: "influence" }), start = Math.max(0, steps - 12);
  const menu = (name, texts) => html("select", { name }, texts.map((text, value) => html("option", { value }, text)));
  const k = html("input", { name: "k", type: "range", min: 1, max: 6, value: 3 }), shownK = html("b");
  const [from, step] = ["from", "step"].map((name) => menu(name, range(0, steps).map(stepName)));
  const variable = menu("variable", model.names), statics = html("input", { name: "statics", type: "checkbox" });
  from.value = step.value = start;
  variable.value = strongest(model, start, 1, model.measurable)[0][1];

  function draw() {
    const variables = statics.checked ? model.names.length : model.measurable;
    const columns = range(Number(from.value), steps).map((t) => strongest(model, t, Number(k.value), variables));
    const path = forwardPath(model, [Number(step.value), Number(variable.value)], variables);
    const choose = (node) => { [step.value, variable.value] = node; draw(); };
    const rows = path.map((node, n) => [
      model.names[node[1]], stepName(node[0]), valueAt(model, node), n ? influenceOf(model, path[n - 1], node).toPrecision(3) : "",
    ]);
    shownK.textContent = k.value;
    view.replaceChildren(drawGraph(model, columns, path, choose), table(["Forward path", "Step", "Last value", "Influence received"], rows));
  }
  const controls = html("div", { class: "controls" },
    html("label", {}, "Top k ", k, " ", shownK), html("label", {}, "From ", from),
    html("label", {}, "Anchor ", variable, " ", step), html("label", {}, statics, " With age, sex and unit"));
  controls.oninput = draw;
  draw();
  section(`Chain of influence in ${model.model}`,
    "Blue: each step's k largest contributions, joined by their influence on the next step. Orange: the path " +
    "from the anchor, always to the later node that it influences most. Click a node to anchor there.", controls, view);
}

function contributionMap(model) {
  const totals = model.names.map((_, variable) => model.contributions.reduce((sum, step) => sum + step[variable], 0));
  const top = range(0, totals.length).sort((a, b) => totals[b] - totals[a]).slice(0, 15);
  section(`Contributions in ${model.model}`, "Attention to each step, and the size of each variable's contribution, averaged over the seeds.",
    heatmap(["temporal attention"], [model.alpha], stepName),
    heatmap(top.map((n) => model.names[n]), top.map((n) => model.contributions.map((step) => step[n])), stepName));
}
