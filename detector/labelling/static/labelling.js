// The labelling page: which photo is shown, and what each key and button does to its labels.

import { UndoStack, byId, get, inTurn, loadPicture, onClicks, onKeys, post, showError, showList } from "./common.js";
import { Editor, isProposal, overlap } from "./editor.js";
import { colourAt, showSidebar } from "./sidebar.js";

const AHEAD = 3; // photos that are loaded before they are needed
const FIRST_SIDE = 1400; // pixels along a picture's longer side, until the user zooms in
const POLL_MILLISECONDS = 1000;
const SAME_OBJECT = 0.4; // overlap from which a proposal repeats a box, or one that was removed
const SAME_BOX = 0.7; // the same, where their classes differ
const FIRST_CLASS = "object"; // for a box that is drawn before any class is named
const MOST_LISTED = 50; // disagreements that the list shows

let state;
let editor;
/** The photo on the screen, as the server last gave it, with its `proposals`. */
let photo = null;
let chosenClass = null;
/** The photos that were shown, in order, and the place of the present one among them. */
const trail = [];
let trailPlace = -1;
/** Those that come next: {index, picture, proposing}, the last two as promises. */
let ahead = [];
let refilling = Promise.resolve();
/** By photo, the proposals that the user has removed. */
const refused = new Map();
const unreadable = new Set();
const undoStack = new UndoStack();
let disagreements = null;

export async function startLabelling(firstState) {
  editor = new Editor(byId("canvas"), {
    colourOf: (name) => colourAt(classIndex(name)),
    onDraw: (box) => inTurn(() => drawBox(box)),
    onReshape: (label, box) => inTurn(() => replaceLabel(label, { box })),
    onZoom: () => sharpen().catch(showError),
  });
  showState(firstState);
  const back = () => walk(-1);
  const forward = () => walk(1);
  const undo = () => undoStack.undo();
  const numbers = [..."1234567890"].map((key, index) => [key, () => chooseClass(state.classes[index]?.name)]);
  onKeys({
    ...editor.keys,
    ...Object.fromEntries(numbers),
    enter: accept,
    n: nothingHere,
    s: skip,
    delete: removeSelected,
    backspace: removeSelected,
    arrowleft: back,
    arrowright: forward,
    undo,
  });
  onClicks({ accept, nothing: nothingHere, skip, undo, previous: back, next: forward, check, train });
  byId("new-class").addEventListener("submit", addClass);
  byId("canvas").focus();
  await inTurn(showNext);
  poll();
}

// The state of the whole set

function classIndex(name) {
  const index = state.classes.findIndex((each) => each.name === name);
  return index < 0 ? state.classes.length : index;
}

function showState(newState) {
  state = newState;
  if (classIndex(chosenClass) === state.classes.length) chosenClass = state.classes[0]?.name ?? null;
  showSidebar(state, chosenClass, {
    choose: (name) => inTurn(() => chooseClass(name)),
    rename: (name) => inTurn(() => renameClass(name)),
  });
  editor.draw();
}

/** A failure loses nothing, and may be only a tunnel's hiccup, so it just tries again. */
async function poll() {
  await takeNews().catch(() => {});
  setTimeout(poll, POLL_MILLISECONDS);
}

async function takeNews() {
  const [before, now] = [state, await get("state")];
  if (JSON.stringify(now) !== JSON.stringify(state)) showState(now);
  if (now.history.length > before.history.length) await takeNewModel();
  if (disagreements && (now.is_checking || before.is_checking)) await listDisagreements();
}

/** Proposals never change under the user's eyes: only a photo that has none gets some. */
async function takeNewModel() {
  for (const each of ahead) each.proposing = proposalsFor(each.index);
  const shown = photo;
  if (!shown || shown.is_finished || editor.labels.length) return;
  const proposals = await proposalsFor(shown.index);
  if (photo !== shown || editor.isDragging) return;
  photo.proposals = proposals;
  showLabels();
}

// Going from photo to photo

const proposalsFor = (index) => get(`photos/${index}/proposals`).catch(() => []);
const pictureOf = (index) => loadPicture(`photos/${index}/picture?side=${FIRST_SIDE}`);

function refill() {
  refilling = refilling.catch(() => {}).then(async () => {
    if (ahead.length >= AHEAD) return;
    const waiting = [...ahead.map((each) => each.index), ...(photo ? [photo.index] : [])];
    for (const index of await post("next", { waiting, count: AHEAD - ahead.length })) {
      ahead.push({ index, picture: pictureOf(index).catch(() => null), proposing: proposalsFor(index) });
    }
  });
  return refilling;
}

async function showNext() {
  for (;;) {
    if (!ahead.length) await refill();
    const next = ahead.shift();
    if (!next) return showEnd();
    // Another tab may have finished it meanwhile.
    const [record, picture] = await Promise.all([get(`photos/${next.index}`).catch(() => null), next.picture]);
    if (!record || !picture) {
      showError(new Error(`A photo cannot be read, and is passed over. ${record?.name ?? ""}`));
      await post(`photos/${next.index}/skip`);
      if (unreadable.has(next.index)) return showEnd();
      unreadable.add(next.index);
    } else if (!record.is_finished) {
      trailPlace = trail.push(next.index) - 1;
      present({ ...record, proposals: await next.proposing }, picture);
      refill().catch(() => {}); // the next photo asks again
      return;
    }
  }
}

async function showEnd() {
  if (!photo) await open(0);
  byId("hint").textContent = "No photo is left to label. Check your labels, or train the final model. → shows each in turn.";
}

async function open(index, marked = null) {
  const [record, picture] = await Promise.all([get(`photos/${index}`), pictureOf(index)]);
  const proposals = record.is_finished && !marked ? [] : await proposalsFor(index);
  if (trail[trailPlace] !== index) trailPlace = trail.push(index) - 1;
  ahead = ahead.filter((each) => each.index !== index);
  // In a finished photo, only the disputed object gets a proposal.
  const shown = proposals.filter((each) => !record.is_finished || overlap(each.box, marked) > SAME_OBJECT);
  present({ ...record, proposals: shown }, picture, marked);
}

function present(record, picture, marked = null) {
  photo = record;
  editor.show(picture, [photo.width, photo.height], [], marked);
  showLabels();
  if (marked) sharpen();
}

/** Back or forward along the photos that were shown. Beyond them, the next to label, or the next in the set. */
async function walk(step) {
  if (trailPlace + step < 0) return;
  if (trailPlace + step < trail.length) return open(trail[(trailPlace += step)]);
  if (!ahead.length) await refill();
  return ahead.length ? showNext() : open((photo.index + 1) % state.photos);
}

async function sharpen() {
  const shown = photo;
  const isBlurry = editor.view.zoom * shown.width * devicePixelRatio > editor.picture.naturalWidth;
  if (shown.isSharp || !isBlurry || editor.picture.naturalWidth >= shown.width) return;
  shown.isSharp = true;
  const picture = await loadPicture(`photos/${shown.index}/picture`);
  if (photo === shown) Object.assign(editor, { picture }).draw();
}

// The labels of the photo on the screen

/** A box of another class may lie on the same spot, as a vest does on its wearer. */
function isRepeat(proposal, label) {
  return overlap(proposal.box, label.box) > (proposal.name === label.name ? SAME_OBJECT : SAME_BOX);
}

function showLabels(selectedBox = null, isFleeting = false) {
  const taken = [...photo.labels, ...(refused.get(photo.index) ?? [])];
  const proposals = photo.proposals.filter((each) => !taken.some((label) => isRepeat(each, label)));
  const selected = photo.labels.find((each) => String(each.box) === String(selectedBox));
  editor.setLabels([...photo.labels, ...proposals], selected ?? null, isFleeting);
  byId("photo-name").textContent = photo.name + (photo.is_finished ? " ✓" : "");
  byId("hint").textContent = hint(proposals.length);
}

function hint(proposals) {
  if (proposals) return "Dashed boxes are proposals. Mend or remove the wrong ones, add any that lack, then press Enter.";
  if (photo.is_finished || state.finished > 2) return "";
  return photo.labels.length ? "When every object has its box, press Enter." : "Drag a box round each object.";
}

/** Saves a change, and notes how to take it back. */
async function change(removed, added, isFinished = null) {
  const { index, is_finished: wasFinished } = photo;
  const send = (data) => post(`photos/${index}`, data);
  try {
    Object.assign(photo, await send({ removed, added, is_finished: isFinished }));
  } finally {
    showLabels();
  }
  undoStack.push(async () => {
    await send({ removed: added, added: removed, is_finished: isFinished === null ? null : wasFinished });
    const place = trail.lastIndexOf(index);
    if (photo.index !== index) return open(trail[(trailPlace = place)]);
    Object.assign(photo, await get(`photos/${index}`));
    showLabels();
  });
  get("state").then(showState, showError);
}

async function drawBox(box) {
  await change([], [{ box, name: chosenClass ?? FIRST_CLASS }]);
  showLabels(box, true);
}

/** A proposal that the user has touched is confirmed. */
async function replaceLabel(label, changes, isFleeting = false) {
  const { box, name, is_ignored } = { ...label, ...changes };
  await change(isProposal(label) ? [] : [label], [{ box, name, is_ignored }]);
  photo.proposals = photo.proposals.filter((each) => !isRepeat(each, label));
  showLabels(box, isFleeting);
}

async function removeSelected() {
  const label = editor.selected;
  if (!label) return;
  const { index } = photo;
  const before = refused.get(index) ?? [];
  if (!isProposal(label)) {
    await change([label], []);
    photo.proposals = photo.proposals.filter((each) => !isRepeat(each, label));
  } else {
    refused.set(index, [...before, label]);
    undoStack.push(() => {
      refused.set(index, before);
      return photo.index === index ? showLabels() : open(index);
    });
  }
  showLabels();
}

async function chooseClass(name) {
  if (!name) return;
  chosenClass = name;
  showState(state);
  const label = editor.selected;
  if (label && label.name !== name) await replaceLabel(label, { name }, true);
}

async function accept() {
  if (!editor.labels.length && !photo.is_finished) {
    throw new Error("This photo has no box. If it shows no object, press N; to pass over it, press S.");
  }
  await change([], editor.labels.filter(isProposal), true);
  await goOn();
}

async function nothingHere() {
  await change(photo.labels, [], true);
  photo.proposals = [];
  showLabels();
  await goOn();
}

async function skip() {
  showState(await post(`photos/${photo.index}/skip`));
  await goOn();
}

/** While the labels are checked, the next disagreement comes next. */
async function goOn() {
  if (!editor.marked || !disagreements) return showNext();
  const { index } = photo;
  disagreements.done.add(index);
  const [next] = await listDisagreements();
  return next ? open(next.index, next.box) : showNext();
}

// The side's buttons

function addClass(event) {
  event.preventDefault();
  const name = new FormData(event.target).get("name");
  event.target.reset();
  byId("canvas").focus();
  inTurn(async () => {
    const before = state.classes.length;
    showState(await post("classes", { name }));
    if (state.classes.length > before) chosenClass = state.classes.at(-1).name;
    showState(state);
  });
}

async function renameClass(old) {
  byId("canvas").focus();
  const name = prompt(`A new name for “${old}”. Give the name of another class to merge the two.`, old)?.trim();
  if (!name || name === old) return;
  const other = state.classes.find((each) => each.name !== old && each.name.toLowerCase() === name.toLowerCase());
  if (other && !confirm(`Merge “${old}” into “${other.name}”? This cannot be undone.`)) return;
  if (chosenClass === old) chosenClass = other?.name ?? name;
  showState(await post("classes", { name, old }));
  for (const each of ahead) each.proposing = proposalsFor(each.index);
  await open(photo.index);
}

async function check() {
  showState(await post("check"));
  disagreements = { done: new Set() };
  await listDisagreements();
}

async function listDisagreements() {
  const rows = (await get("disagreements")).filter((row) => !disagreements.done.has(row.index));
  const count = state.is_checking ? "checking…" : rows.length || "none";
  const listed = rows.slice(0, MOST_LISTED);
  showList(
    `Disagreements, worst first: ${count}`,
    listed.map((row) => ({ text: row.reason, note: row.name, open: () => open(row.index, row.box) })),
  );
  return rows;
}

async function train() {
  showState(await post("final"));
}
