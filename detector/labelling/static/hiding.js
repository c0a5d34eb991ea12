// The page that corrects hidden copies. Its labels are corrections, whose names are "hide" and "keep".

import { UndoStack, byId, get, inTurn, loadPicture, onClicks, onKeys, post, showList } from "./common.js";
import { Editor } from "./editor.js";

const COLOURS = { hide: "#ffb020", keep: "#3fdc6a" };
const LISTED = 200; // places on either side of the present one

let places;
let editor;
let placeIndex = 0;
/** What is on the screen: {task, frame, copy, original}. */
let shown;
let showsOriginal = false;
const undoStack = new UndoStack();

export async function startHiding(state) {
  places = state.places;
  editor = new Editor(byId("canvas"), {
    colourOf: (name) => COLOURS[name],
    onDraw: (box) => inTurn(() => change([], [{ box, name: "hide" }])),
    onReshape: (label, box) => inTurn(() => change([label], [{ box, name: label.name }])),
    onClick: ([x, y]) => inTurn(async () => change([], [await post(`${framePath(shown)}/face`, { x, y })])),
    fill,
  });
  const previous = () => openPlace(placeIndex - 1);
  const next = () => openPlace(placeIndex + 1);
  const remove = () => editor.selected && change([editor.selected], []);
  const undo = () => undoStack.undo();
  onKeys({
    ...editor.keys,
    arrowleft: previous,
    arrowright: next,
    enter: next,
    ",": () => step(-1),
    ".": () => step(1),
    o: toggleOriginal,
    delete: remove,
    backspace: remove,
    undo,
  });
  onClicks({ previous, next, undo, original: toggleOriginal });
  byId("canvas").focus();
  await inTurn(() => openPlace(0));
}

const framePath = ({ task, frame }) => `frames/${task}/${frame}`;
const nameOf = (place, frame) => place.name + (place.is_clip ? `, frame ${frame}` : "");

/** Shows what the copy will look like: a new patch covers its box, and a kept face is the original's. */
function fill(context, label, frame) {
  if (label.name === "keep") context.drawImage(shown.original, ...label.box, ...frame);
  else if (!showsOriginal) Object.assign(context, { fillStyle: "#555e" }).fillRect(...frame);
}

async function openPlace(index) {
  const place = places[index];
  if (!place) return;
  await openFrame(place.task, place.frame, place.box);
  placeIndex = index;
  byId("progress").textContent = `place ${index + 1} of ${places.length}`;
  byId("hint").textContent = place.reason ? `Doubtful, in the red frame: ${place.reason}.` : "";
  const first = Math.max(index - LISTED, 0);
  const rows = places.slice(first, index + LISTED).map((each, offset) => ({
    text: each.reason || "no doubt",
    note: nameOf(each, each.frame),
    open: () => openPlace(first + offset),
  }));
  showList("Places, most doubtful first", rows, index - first);
}

async function openFrame(task, frame, marked = null) {
  const path = framePath({ task, frame });
  const record = await get(path);
  const [copy, original] = await Promise.all([loadPicture(`${path}/copy`), loadPicture(`${path}/original`)]);
  shown = { task, frame, copy, original };
  byId("photo-name").textContent = nameOf(places.find((each) => each.task === task), frame);
  editor.show(showsOriginal ? original : copy, [record.width, record.height], record.labels, marked);
}

async function step(frames) {
  if (shown.frame + frames >= 0) await openFrame(shown.task, shown.frame + frames, editor.marked);
}

function toggleOriginal() {
  showsOriginal = !showsOriginal;
  byId("original").firstChild.textContent = showsOriginal ? "Show the copy " : "Show the original ";
  editor.picture = showsOriginal ? shown.original : shown.copy;
  editor.draw();
}

async function change(removed, added) {
  const { task, frame } = shown;
  editor.setLabels((await post(framePath(shown), { removed, added })).labels);
  undoStack.push(async () => {
    await post(framePath({ task, frame }), { removed: added, added: removed });
    await openFrame(task, frame);
  });
}
