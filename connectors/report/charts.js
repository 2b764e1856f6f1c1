// Draws the charts from the data that charts.py put into the page.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2563eb", "#e8710a", "#0d9488", "#c026d3", "#a68a00", "#dc2660"];
const [BLUE, ORANGE] = COLOURS;
const INK = "#1b2433", SOFT = "#5b6678", GRID = "#edf0f5", PALE = "#c3cad6", BASELINE = "#667085";
const DRIFTS = {
  rises: { symbol: "triangle-down", sign: "▼", colour: "#c81e1e", name: "Drift: more errors" },
  falls: { symbol: "triangle-up", sign: "▲", colour: "#15803d", name: "Drift: fewer errors" },
};
const view = { model: data.models[0], metric: data.metrics[0] };

// Plotly reads tags in its strings, so all of the user's text goes through `plain`.
const plain = (text, most = 80) => {
  const signs = [...text];
  // Long names tend to differ at their ends.
  if (signs.length > most) signs.splice(most / 2 - 1, signs.length - most + 1, "…");
  return signs.join("").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
};
const percent = (share) => (share === null ? "undefined" : `${(100 * share).toFixed(1)}%`);
const count = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });
const places = (items) => items.map((_, place) => place);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const isNamed = (model) => model === view.model || data.models.indexOf(model) < COLOURS.length;
const colourOf = (model) => COLOURS[data.models.indexOf(model)] ?? (isNamed(model) ? INK : PALE);
const backToFront = () => [...data.models.filter((m) => m !== view.model).reverse(), view.model];
const hover = (text) => ({ text, hovertemplate: "%{text}<extra></extra>" });

function lineOf(model, x, y, text) {
  const width = model === view.model ? 2.5 : isNamed(model) ? 1.4 : 1;
  return {
    x, y, mode: "lines", line: { color: colourOf(model), width }, opacity: model === view.model ? 1 : 0.7,
    ...(isNamed(model) ? hover(text) : { hoverinfo: "skip" }),
  };
}

function axis(title, more) {
  return {
    title: { text: title, font: { size: 12 }, standoff: 10 },
    gridcolor: GRID, zeroline: false, automargin: true, fixedrange: true, ...more,
  };
}
const shareAxis = (title) => axis(title, { range: [-0.03, 1.03], tickformat: ".0%", dtick: 0.2 });

// Positions stand for the names, which may repeat or look like numbers and dates.
function namesAxis(title, names, most, downward = true) {
  const range = [-0.5, names.length - 0.5];
  return axis(title, {
    tickvals: places(names), ticktext: names.map((name) => plain(name, most)),
    range: downward ? range.reverse() : range, showgrid: false, ticks: "", ticklabelstandoff: 6,
  });
}

function draw(id, traces, layout) {
  const chart = document.querySelector(`#${id} .chart`);
  const { height = 340 } = layout;
  chart.style.height = `${height}px`;
  return Plotly.react(chart, traces, {
    margin: { l: 8, r: 12, t: 12, b: 8 }, showlegend: false, hovermode: "closest",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: SOFT },
    hoverlabel: { bgcolor: "#fff", bordercolor: PALE, font: { color: INK }, align: "left" },
    ...layout, height,
  }, { displayModeBar: false, responsive: true, showTips: false });
}

function legend(id, entries) {
  const chart = document.querySelector(`#${id} .chart`);
  chart.parentNode.querySelector(".legend")?.remove();
  const items = entries.map(({ name, colour, dash = "solid", sign }) => {
    const key = sign
      ? element("span", { style: `color: ${colour}` }, `${sign} `)
      : element("i", { className: "swatch", style: `border-top: 3px ${dash} ${colour}` });
    return element("li", {}, key, element("bdi", {}, name));
  });
  chart.after(element("ul", { className: "legend" }, ...items));
}

function modelEntries() {
  const entries = data.models.filter(isNamed).map((m) => ({ name: m.name, colour: colourOf(m) }));
  const others = data.models.length - entries.length;
  return others ? [...entries, { name: `${others} more`, colour: PALE }] : entries;
}

function drawHistory() {
  const { metric } = view, { end: x, timed } = data.history;
  const figure = (y) => (metric.is_share ? `${(100 * y).toFixed(2)}%` : y.toFixed(3));
  const signsAt = (model, point) => Object.entries(DRIFTS)
    .map(([kind, { sign }]) => (model[kind]?.includes(point) ? ` ${sign}` : "")).join("");
  const texts = (model) => model.series[metric.name].map((y, point) =>
    (y === null ? "" : `<b>${figure(y)}</b> ${plain(model.name, 50)}${signsAt(model, point)}`));
  // A line needs two neighbours; a point without any is drawn as a dot.
  const dotted = (trace) => ({
    ...trace, mode: "lines+markers",
    marker: { size: trace.y.map((_, i, y) => ((y[i - 1] ?? y[i + 1] ?? null) === null ? 7 : 0)) },
  });
  const baselines = data.baselines
    .map((baseline, place) => ({ ...baseline, colour: BASELINE, dash: place ? "dotted" : "dashed" }))
    .filter(({ series }) => series[metric.name].some((y) => y !== null));
  const traces = [
    ...baselines.map((baseline) => ({
      x, y: baseline.series[metric.name], ...hover(texts(baseline)),
      line: { color: BASELINE, width: 1.4, dash: baseline.dash === "dotted" ? "2px,3px" : "6px,4px" },
    })),
    ...backToFront().map((model) => lineOf(model, x, model.series[metric.name], texts(model))),
  ].map(dotted);
  const drifts = Object.entries(DRIFTS).filter(([kind]) => view.model[kind].length);
  const marks = drifts.map(([kind, { symbol, colour }]) => ({
    x: view.model[kind].map((point) => x[point]), y: view.model[kind].map(() => 0.5), yaxis: "y2",
    mode: "markers", marker: { symbol, color: colour, size: 11 }, hoverinfo: "skip",
  }));
  const shapes = marks.flatMap((mark) => mark.x.map((at) => ({
    type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: 0.95, layer: "below",
    line: { color: mark.marker.color, width: 1 }, opacity: 0.25,
  })));
  document.querySelector("#history .meaning").textContent = metric.meaning;
  legend("history", [...modelEntries(), ...baselines, ...drifts.map(([, drift]) => drift)]);
  return draw("history", [...traces, ...marks], {
    height: 360, hovermode: "x unified", hoverdistance: -1, shapes,
    legend: { traceorder: "reversed" },
    xaxis: axis(timed ? "Time (UTC)" : "Labelled events so far", {
      type: timed ? "date" : "linear", fixedrange: false, showgrid: false, ticks: "outside",
      tickcolor: PALE, showline: true, linecolor: PALE, uirevision: "kept",
      hoverformat: timed ? "%Y-%m-%d %H:%M:%S" : ",", spikethickness: 1, spikecolor: PALE,
      spikedash: "solid",
    }),
    yaxis: axis("", {
      domain: [0, 0.94], fixedrange: false, tickformat: metric.is_share ? ".4~%" : "",
    }),
    yaxis2: { domain: [0.94, 1], range: [0, 1], visible: false, fixedrange: true },
  });
}

const heightFor = (rows) => Math.max(340, 90 + 17 * rows);

function drawConfusion() {
  const { classes, matrix, totals } = view.model.confusion;
  const shares = matrix.map((row, i) => row.map((weight) => weight / (totals[i] || 1)));
  const text = matrix.map((row, i) => row.map((weight, j) =>
    `Was ${plain(classes[i])}<br>Predicted ${plain(classes[j])}<br>` +
    `<b>${count(weight)}</b> (${percent(shares[i][j])} of the row)`));
  const annotations = classes.length > 8 ? [] : matrix.flatMap((row, i) => row.map((weight, j) => ({
    x: j, y: i, showarrow: false,
    text: classes.length > 4 ? count(weight) : `<b>${count(weight)}</b><br>${percent(shares[i][j])}`,
    font: {
      color: !weight ? PALE : i === j && shares[i][j] > 0.45 ? "#fff" : INK,
      size: classes.length > 4 ? 11 : 15,
    },
  })));
  const cells = {
    // The root keeps small shares of mistakes visible.
    type: "heatmap", z: shares.map((row, i) => row.map((s, j) => (i === j ? 1 : -1) * Math.sqrt(s))),
    zmin: -1, zmax: 1, colorscale: [[0, ORANGE], [0.5, "#f7f8fb"], [1, BLUE]], showscale: false,
    xgap: 2, ygap: 2, ...hover(text),
  };
  const areShort = classes.every((name) => name.length <= 2);
  return draw("confusion", [cells], {
    height: heightFor(classes.length), annotations, yaxis: namesAxis("True class", classes, 18),
    xaxis: { ...namesAxis("Predicted class", classes, 18, false), tickangle: areShort ? 0 : "auto" },
  });
}

function drawClasses() {
  const { classes } = view.model, y = places(classes);
  const text = classes.map((row) =>
    `<b>${plain(row.class)}</b>: ${count(row.support)} events<br>` +
    `Recall ${percent(row.recall)}<br>Precision ${percent(row.precision)}`);
  const dots = (name, marker) =>
    ({ x: classes.map((row) => row[name]), y, mode: "markers", marker, ...hover(text) });
  legend("classes", [
    { name: "Recall", sign: "●", colour: BLUE }, { name: "Precision", sign: "◆", colour: ORANGE },
  ]);
  return draw("classes", [
    dots("recall", { color: BLUE, size: 11 }),
    dots("precision", { color: ORANGE, size: 8, symbol: "diamond" }),
  ], {
    height: heightFor(classes.length) - 24, xaxis: shareAxis(""),
    yaxis: { ...namesAxis("", classes.map((row) => row.class), 24), showgrid: true },
  });
}

function drawPrecisionRecall() {
  const traces = backToFront().filter((model) => model.precision_recall).map((model) => {
    const { recall, precision, threshold, flagged } = model.precision_recall;
    return lineOf(model, recall, precision, places(recall).map((i) =>
      `<b>${plain(model.name)}</b> with --threshold ${threshold[i].toPrecision(3)}<br>` +
      `Flags ${percent(flagged[i])} of events<br>` +
      `Recall ${percent(recall[i])}, precision ${percent(precision[i])}`));
  });
  const [recall, precision] = view.model.operating;
  traces.push({
    x: [recall], y: [precision], mode: "markers",
    marker: { color: colourOf(view.model), size: 12, line: { color: "#fff", width: 2 } },
    ...hover([`As it ran: recall ${percent(recall)}, precision ${percent(precision)}`]),
  });
  legend("precision_recall", modelEntries());
  return draw("precision_recall", traces, {
    height: 316, xaxis: shareAxis("Recall: share found"),
    yaxis: shareAxis("Precision: share of alarms that are right"),
  });
}

function drawCalibration() {
  const subject = data.positive === null ? "its prediction" : `“${plain(data.positive, 24)}”`;
  const traces = backToFront().filter((model) => model.calibration).map((model) => {
    const { predicted, observed, weight } = model.calibration, most = Math.max(...weight);
    const line = lineOf(model, predicted, observed, places(weight).map((i) =>
      `<b>${plain(model.name)}</b>, ${count(weight[i])} events<br>` +
      `Said ${percent(predicted[i])}, happened ${percent(observed[i])}`));
    const marker = { size: weight.map((w) => 4 + 11 * (w / most) ** 0.3), opacity: 1 };
    return model === view.model ? { ...line, mode: "lines+markers", marker } : line;
  });
  const ideal = {
    x: [0, 1], y: [0, 1], mode: "lines", hoverinfo: "skip",
    line: { color: BASELINE, width: 1.4, dash: "6px,4px" },
  };
  legend("calibration", modelEntries());
  return draw("calibration", [ideal, ...traces], {
    height: 316, xaxis: shareAxis(`Probability that the model gave ${subject}`),
    yaxis: shareAxis("How often that came true"),
  });
}

function drawFeatures() {
  const { features } = view.model;
  const bars = {
    type: "bar", orientation: "h", x: features.map(([, strength]) => strength), y: places(features),
    marker: { color: colourOf(view.model) }, width: 0.62, textposition: "none",
    ...hover(features.map(([name, strength]) => `${plain(name)}: <b>${strength.toPrecision(3)}</b>`)),
  };
  return draw("features", [bars], {
    height: Math.min(340, 70 + 36 * features.length), xaxis: axis("Strength"),
    yaxis: namesAxis("", features.map(([name]) => name), 32),
  });
}

async function drawAll() {
  const { model } = view;
  const charts = {
    history: [drawHistory, data.history.end.length],
    confusion: [drawConfusion, model.confusion],
    classes: [drawClasses, data.positive === null || model.classes.length > 2],
    precision_recall: [drawPrecisionRecall, data.models.some((m) => m.precision_recall)],
    calibration: [drawCalibration, data.models.some((m) => m.calibration)],
    features: [drawFeatures, model.features.length],
  };
  for (const name of document.querySelectorAll(".chosen")) name.textContent = model.name;
  const rows = document.querySelectorAll(".standings .model");
  data.models.forEach((each, rank) => {
    rows[rank].classList.toggle("focus", each === model && rows.length > 1);
    rows[rank].querySelector(".swatch").style.borderColor = colourOf(each);
  });
  // Every card takes its place first, since a chart is as wide as its card is when drawn.
  const shown = Object.entries(charts).filter(([id, [, hasData]]) => {
    document.getElementById(id)?.toggleAttribute("hidden", !hasData);
    return hasData;
  });
  await Promise.all(shown.map(([, [drawChart]]) => drawChart()));
  document.body.dataset.drawn = model.name;
}

function addControls() {
  const select = document.getElementById("model");
  select.append(...data.models.map((model, rank) => new Option(`${rank + 1}. ${model.name}`)));
  select.addEventListener("change", () => {
    view.model = data.models[select.selectedIndex];
    drawAll();
  });
  const tabs = data.metrics.map((metric) =>
    element("button", { ariaPressed: metric === view.metric, onclick: () => {
      view.metric = metric;
      tabs.forEach((tab, place) => (tab.ariaPressed = data.metrics[place] === metric));
      drawHistory();
    } }, metric.title));
  document.querySelector("#history .tabs").append(...tabs);
}

async function loadPlotly() {
  const packed = atob(document.getElementById("library").textContent);
  const bytes = new Uint8Array(packed.length).map((_, i) => packed.charCodeAt(i));
  const source = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  document.head.append(element("script", { text: await new Response(source).text() }));
}

// An unfinished frame holds back the load event, on which tools print or photograph a page.
const frame = document.body.appendChild(element("iframe", { hidden: true }));
frame.contentDocument.open();
loadPlotly().then(addControls).then(drawAll).finally(() => frame.remove());
