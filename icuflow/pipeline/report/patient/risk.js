const [graph] = data.graphs;
const mean = (values) => values.reduce((a, b) => a + b) / values.length;
const effect = (series) => data.risk - series.riskWithout;
const byEffect = range(0, data.series.length).sort((a, b) => Math.abs(effect(data.series[b])) - Math.abs(effect(data.series[a])));

function effects() {
  const top = byEffect.slice(0, 10).map((n) => data.series[n]);
  const x = scale(extent([0, ...top.map(effect)]), [330, 900]);
  section("What moved the risk", "How far each variable's measurements raise or lower the risk, against having none.",
    canvas(1000, 22 * top.length, top.map((series, row) => {
      const [left, right] = extent([x(0), x(effect(series))]), y = 22 * row;
      return [
        label(0, y + 14, series.name, "start", { class: "title" }),
        label(310, y + 14, `last ${short(series.values.at(-1))} ${series.unit}`, "end"),
        svg("rect", { x: left, y: y + 3, width: right - left, height: 15, fill: effect(series) > 0 ? RED : BLUE }),
        label(right + 6, y + 14, `${effect(series) > 0 ? "+" : ""}${(100 * effect(series)).toFixed(1)} points`, "start"),
      ];
    })));
}

function timeline() {
  const top = graph && most(graph.attributions.flat().map(Math.abs));
  const dot = (n) => (point) => {
    const share = graph ? graph.attributions[n][point] / top : 0;
    return Math.abs(share) > 0.05 ? { r: 2 + 4 * Math.sqrt(Math.abs(share)), fill: share > 0 ? RED : BLUE, class: "matters" } : {};
  };
  section("Timeline",
    `All that was known at the prediction time, by ${data.unit}.` +
    (graph ? ` Coloured observations matter to ${graph.model}: red ones raise its risk, and blue ones lower it.` : ""),
    html("div", { class: "multiples" }, byEffect.map((n) => plot(data.series[n], [0, data.length], data.unit, { dot: dot(n) }))));
}

function counterfactual({ model, risk, threshold, changedRisk, changed }) {
  const title = `What would lower the risk in ${model}`;
  if (risk < threshold) return section(title, `Its risk of ${percent(risk)} is already under ${percent(threshold)}.`);
  const rows = data.series.flatMap(({ name, unit, values }, n) =>
    changed[n].some((value, point) => value !== values[point]) ? [[name, `${short(mean(values))} ${unit}`, `${short(mean(changed[n]))} ${unit}`]] : []);
  const outcome = changedRisk < threshold
    ? `The smallest change found that brings its risk from ${percent(risk)} under ${percent(threshold)}, to ${percent(changedRisk)}.`
    : `No change was found that brings its risk from ${percent(risk)} under ${percent(threshold)}. This one reaches ${percent(changedRisk)}.`;
  section(title, `${outcome} Values stay within the range of the training patients. This is how the model responds; ` +
    "it does not say that treating these values would help.", table(["Variable", "Mean as measured", "Mean as changed"], rows));
}

cards(
  ["Predicted risk", percent(data.risk), `${data.risk >= data.threshold ? "at or above" : "under"} the threshold of ${percent(data.threshold)}`],
  ["Had the outcome", data.label ? "Yes" : "No", "which is never an input"],
  ["Observations", String(data.series.reduce((sum, { values }) => sum + values.length, 0)), `of ${data.series.length} variables`]);
if (data.series.length) effects();
data.influences.filter((model) => model.attention).forEach(influenceGraph);
data.graphs.forEach(counterfactual);
timeline();
data.influences.forEach(contributionMap);
