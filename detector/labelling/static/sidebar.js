// The labelling page's side: the classes, their accuracy, and the final model.

import { byId, element } from "./common.js";

const GOLDEN_ANGLE = 137.5; // degrees of hue between classes, which keeps any number of them apart
const KEYED_CLASSES = 10;
const FEW_HELD_OUT = 3; // objects, under which a figure says nothing

export const colourAt = (index) => `hsl(${(95 + GOLDEN_ANGLE * index) % 360} 85% 62%)`;

/** `actions` has choose(name) and rename(name). */
export function showSidebar(state, chosen, actions) {
  const figures = state.history.at(-1)?.classes ?? {};
  const rows = state.classes.map((each, index) => classRow(each, index, figures, chosen, actions));
  byId("classes").replaceChildren(...rows);
  const skipped = state.skipped ? `, ${state.skipped} skipped` : "";
  byId("progress").textContent = `${state.finished} of ${state.photos} photos labelled${skipped}`;
  byId("file").textContent = state.file;
  byId("advice").textContent = advice(state, figures);
  byId("activity").textContent = state.activity ? `In the background: ${state.activity}…` : "";
  drawChart(state);
  showFinal(state);
}

function classRow({ name, count }, index, figures, chosen, actions) {
  const row = element("li", "", name === chosen ? "is-chosen" : "");
  const swatch = element("span", "", "swatch");
  swatch.style.background = colourAt(index);
  const own = Object.hasOwn(figures, name) ? figures[name] : null;
  const accuracy = own?.objects >= FEW_HELD_OUT ? ` · AP ${own.ap.toFixed(2)}` : "";
  const rename = Object.assign(element("button", "✎"), { title: "Rename, or merge with another class" });
  rename.addEventListener("click", (event) => {
    event.stopPropagation();
    actions.rename(name);
  });
  const key = element("kbd", index < KEYED_CLASSES ? String((index + 1) % KEYED_CLASSES) : " ");
  row.append(key, swatch, element("span", name, "name"), element("span", count + accuracy, "number"), rename);
  row.addEventListener("click", () => actions.choose(name));
  return row;
}

function advice(state, figures) {
  if (state.problem) return `It could not learn: ${state.problem}.`;
  const objects = state.classes.reduce((sum, each) => sum + each.count, 0);
  if (!state.history.length) {
    const lacking = state.first_objects - objects;
    return lacking > 0 ? `It starts to learn after ${lacking} more objects.` : "The first model is on its way.";
  }
  const names = state.classes.filter((each) => each.count).map((each) => each.name);
  const wanting = names.filter((name) => !Object.hasOwn(figures, name) || figures[name].wants);
  return wanting.length
    ? `More labels would help with: ${wanting.join(", ")}.`
    : "More labels like these are not likely to help much.";
}

/** Each class's average precision (AP), over the number of labelled objects. */
function drawChart({ history, classes }) {
  const chart = byId("chart");
  const latest = [...new Map(history.map((round) => [round.objects, round])).values()];
  latest.sort((first, second) => first.objects - second.objects);
  chart.hidden = !latest.length;
  if (chart.hidden) return;
  const context = chart.getContext("2d");
  const [left, top, right, bottom] = [56, 14, chart.width - 12, chart.height - 34];
  const most = latest.at(-1).objects;
  context.clearRect(0, 0, chart.width, chart.height);
  Object.assign(context, { font: "21px system-ui, sans-serif", textAlign: "right", lineWidth: 3 });
  for (const ap of [0, 0.5, 1]) {
    const y = bottom - ap * (bottom - top);
    Object.assign(context, { fillStyle: "#39414d" }).fillRect(left, y, right - left, 2);
    Object.assign(context, { fillStyle: "#a0a9b6" }).fillText(ap === 1 ? "AP 1" : ap, left - 8, y + 7);
  }
  context.fillText(`${most} objects`, right, chart.height - 4);
  classes.forEach(({ name }, index) => {
    context.strokeStyle = context.fillStyle = colourAt(index);
    context.beginPath();
    for (const round of latest) {
      const own = round.classes[name];
      if (!(own?.objects >= FEW_HELD_OUT)) continue;
      const [x, y] = [left + ((right - left) * round.objects) / most, bottom - own.ap * (bottom - top)];
      context.lineTo(x, y);
      context.fillRect(x - 3, y - 3, 6, 6);
    }
    context.stroke();
  });
}

function showFinal({ final, is_training_final: isTraining }) {
  byId("train").disabled = isTraining;
  byId("command").hidden = !final;
  let note = isTraining ? "Training, which takes a few minutes. You can go on labelling." : "";
  if (final) {
    if (byId("command").textContent !== final.command) byId("command").textContent = final.command;
    const leftOut = `Left out, with fewer than ${final.least_objects} objects: ${final.left_out.join(", ")}. `;
    note = `${final.left_out.length ? leftOut : ""}The model is ready. To use it, run:`;
  }
  byId("final-note").textContent = note;
}
