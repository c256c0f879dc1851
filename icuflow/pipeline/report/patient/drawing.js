// Elements are built from text nodes, so no name from the data is ever read as markup.
const main = document.querySelector("main");
const [RED, BLUE, ORANGE, GREY] = ["#c0392b", "#1f5fa8", "#e08214", "#8a94a1"];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity));
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const canvas = (width, height, ...children) => svg("svg", { viewBox: `0 0 ${width} ${height}` }, ...children);
const label = (x, y, text, anchor = "middle", more = {}) => svg("text", { x, y, "text-anchor": anchor, ...more }, text);
const tip = (text) => svg("title", {}, text);

const short = (value) => String(Number(value.toPrecision(3)));
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const extent = (values) => [-most(values.map((value) => -value)), most(values)];
const range = (from, to) => Array.from({ length: to - from }, (_, n) => from + n);
const scale = ([low, high], [from, to]) => (value) =>
  high === low ? (from + to) / 2 : from + ((value - low) / (high - low)) * (to - from);

function section(title, text, ...children) {
  main.append(html("h2", {}, title), html("p", { class: "aside" }, text), ...children.flat());
}

function cards(...contents) {
  const card = ([title, value, note]) =>
    html("div", {}, html("span", {}, title), html("b", {}, value), html("span", {}, html("small", {}, note)));
  main.append(html("div", { class: "cards" }, contents.map(card)));
}

function table(header, rows) {
  const line = (tag) => (cells) => html("tr", {}, cells.map((cell, n) => html(tag, n ? {} : { class: "label" }, cell)));
  return html("table", {}, line("th")(header), rows.map(line("td")));
}

// One variable over time. `extra` draws with the same scales, and `alsoShow` widens the values' range.
function plot(series, span, unit, { size = [240, 96], dot = () => ({}), extra = () => [], alsoShow = [] } = {}) {
  const [width, height] = size, bounds = extent([...series.values, ...alsoShow]);
  const x = scale(span, [38, width - 10]), y = scale(bounds, [height - 20, 24]);
  const points = series.times.map((time, n) => [x(time), y(series.values[n])]);
  // A state holds until its next change.
  const line = points.flatMap((point, n) =>
    series.isState ? [point, [points[n + 1]?.[0] ?? x(span[1]), point[1]]] : [point]);
  const title = `${series.name}${series.unit ? `, ${series.unit}` : ""}`;
  const squeezed = 7 * title.length > width ? { textLength: width - 8, lengthAdjust: "spacingAndGlyphs" } : {};
  return canvas(width, height,
    label(0, 12, title, "start", { class: "title", ...squeezed }),
    extra(x, y),
    bounds.map((value) => label(32, y(value) + 4, short(value), "end")),
    [span[0], span[0] < 0 ? 0 : span[1] / 2, span[1]].map((time) => label(x(time), height - 2, short(time))),
    svg("path", { d: `M${x(span[0])} ${height - 14}H${x(span[1])}`, stroke: "#dde2e8" }),
    svg("polyline", { points: line.join(" "), fill: "none", stroke: "#b9c2cd" }),
    points.map(([cx, cy], n) => svg("circle", { cx, cy, r: 2, fill: GREY, ...dot(n) },
      tip(`${short(series.values[n])} ${series.unit} at ${unit} ${short(series.times[n])}`))));
}

function heatmap(names, rows, columnName) {
  const columns = rows[0].length, cell = 860 / columns, top = most(rows.flat());
  const every = Math.ceil(columns / 12);
  return canvas(1000, 15 * rows.length + 18,
    rows.map((row, r) => [
      label(132, 15 * r + 11, names[r], "end"),
      row.map((value, c) => svg("rect",
        { x: 140 + cell * c, y: 15 * r, width: cell - 1, height: 14, fill: BLUE, "fill-opacity": value / top || 0 },
        tip(`${names[r]}, ${columnName(c)}: ${short(value)}`))),
    ]),
    range(0, columns).filter((c) => c % every === 0)
      .map((c) => label(140 + cell * (c + 0.5), 15 * rows.length + 12, columnName(c))));
}
