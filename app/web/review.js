// One time cursor and one zoom, shared by the timeline and every plot of the app or the report.

export const view = { session: null, cursor: 0, start: 0, end: 1, length: 1 };
const followers = new Map();
const SHORTEST_S = 0.02;
const LONG_S = 30;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function follow(element, update) {
  followers.set(element, update);
  update();
}

export function move(change) {
  Object.assign(view, change);
  const span = clamp(view.end - view.start, SHORTEST_S, view.length);
  view.start = clamp(view.start, 0, view.length - span);
  view.end = view.start + span;
  view.cursor = clamp(view.cursor, 0, view.length);
  for (const [element, update] of followers) element.isConnected ? update() : followers.delete(element);
}

const zoom = (cursor, span) => move({ cursor, start: cursor - span / 2, end: cursor + span / 2 });
const zoomOut = () => move({ start: 0, end: view.length });

// The plots follow a cursor that leaves them.
export function seek(cursor) {
  cursor < view.start || cursor > view.end ? zoom(cursor, view.end - view.start) : move({ cursor });
}

const jump = (time) => (view.end - view.start > LONG_S ? zoom(time, 8) : seek(time));

// The HTML comes from the templates, which escape the user's text.
export function panel(element, { html }, send) {
  if (html !== undefined && element.shown !== html) {
    const unfolded = [...element.querySelectorAll("details")].map((part) => part.open);
    element.innerHTML = element.shown = html;
    element.querySelectorAll("details").forEach((part, index) => (part.open ||= unfolded[index]));
  }
  element.onclick = ({ target }) => {
    const link = target.closest("[data-time], [data-open]")?.dataset;
    if (link?.time) jump(Number(link.time));
    if (link?.open) send(link.open);
  };
}

export function timeline(element, { html, opening }, send) {
  panel(element, { html });
  element.sent ??= JSON.stringify({ ...view, ...opening });
  if (view.session !== opening.session) move(opening);
  const part = (name) => element.querySelector(`.pt-${name}`);
  const events = [...element.querySelectorAll("[data-time]")].map((mark) => Number(mark.dataset.time));
  const step = (times) => times.length && jump(times[0]);
  part("scrub").oninput = ({ target }) => seek(target.valueAsNumber);
  part("clock").onchange = ({ target }) => seek(target.valueAsNumber || 0);
  part("next").onclick = () => step(events.filter((time) => time > view.cursor + 0.01).sort((a, b) => a - b));
  part("previous").onclick = () => step(events.filter((time) => time < view.cursor - 0.01).sort((a, b) => b - a));
  part("closer").onclick = () => zoom(view.cursor, (view.end - view.start) / 3);
  part("whole").onclick = zoomOut;
  follow(element, () => {
    for (const name of ["cursor", "start", "end"]) element.style.setProperty(`--${name}`, view[name] / view.length);
    part("scrub").value = view.cursor;
    part("clock").value = view.cursor.toFixed(2);
    part("whole").disabled = view.end - view.start >= view.length;
    // Python hears of the view once it rests, not of every step of a drag.
    clearTimeout(element.resting);
    element.resting = setTimeout(() => {
      const state = JSON.stringify(view);
      if (state !== element.sent) send?.(JSON.parse((element.sent = state)));
    }, 40);
  });
}

let plotly;
const loadPlotly = () =>
  (plotly ??= window.Plotly
    ? Promise.resolve()
    : new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { onload, src: "/assets/plotly.js" }))));

function theme(element) {
  const style = getComputedStyle(element);
  const faint = "rgba(139, 147, 161, 0.16)";
  const axis = { ticks: "", ticklabelstandoff: 3, gridcolor: faint, zerolinecolor: "rgba(139, 147, 161, 0.45)", tickfont: { color: "#8b93a1", size: 11 } };
  return {
    layout: {
      font: { family: style.fontFamily, color: style.color, size: 13 },
      paper_bgcolor: "rgba(0, 0, 0, 0)",
      plot_bgcolor: "rgba(0, 0, 0, 0)",
      hoverlabel: { bgcolor: style.getPropertyValue("--st-background-color"), bordercolor: faint, font: { color: style.color } },
      legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", tracegroupgap: 0 },
      coloraxis: { colorbar: { tickfont: axis.tickfont, title: { font: axis.tickfont } } },
      xaxis: { ...axis, spikecolor: "#8b93a1", spikethickness: -1, spikedash: "dot" },
      yaxis: axis,
    },
  };
}

export async function plot(element, { figure }) {
  const { data, layout } = JSON.parse(figure);
  const timed = layout.meta?.timed;
  element.classList.add("pt-plot");
  element.style.height = `${layout.height}px`;
  await loadPlotly();
  const fresh = !element.firstElementChild;
  const graph = element.firstElementChild ?? element.appendChild(document.createElement("div"));
  if (timed) layout.xaxis.range = [view.start, view.end];
  // A line that the user has hidden stays hidden when new data arrives.
  Object.assign(layout, { template: theme(element), legend: { uirevision: true } });
  await Plotly.react(graph, data, layout, { displayModeBar: false, doubleClick: false, showTips: false, responsive: true });
  if (fresh && timed) linkToView(element, graph, layout.margin);
}

function linkToView(element, graph, margin) {
  const cursor = element.appendChild(Object.assign(document.createElement("i"), { className: "pt-needle" }));
  const differs = ([start, end]) => Math.abs(start - view.start) + Math.abs(end - view.end) > 1e-9;
  graph.on("plotly_doubleclick", zoomOut);
  graph.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change) move({ start: change["xaxis.range[0]"], end: change["xaxis.range[1]"] });
  });
  graph.addEventListener("click", ({ target, clientX }) => {
    const { left, width } = target.getBoundingClientRect();
    if (target.matches(".nsewdrag")) move({ cursor: view.start + ((clientX - left) / width) * (view.end - view.start) });
  });
  follow(element, () => {
    const share = (view.cursor - view.start) / (view.end - view.start);
    cursor.hidden = share < 0 || share > 1;
    cursor.style.cssText = `top: ${margin.t}px; bottom: ${margin.b}px; left: calc(${margin.l}px + ${share} * (100% - ${margin.l + margin.r}px))`;
    if (differs(graph.layout.xaxis.range)) Plotly.relayout(graph, { "xaxis.range": [view.start, view.end] });
  });
}
