// What both pages share: requests, messages, keys and lists. Users' text is only ever set as text.

const MESSAGE_MILLISECONDS = 7000;
const NO_SERVER = "The server has stopped, so the last change was not saved. Start it again, and open its new address.";

export const byId = (id) => document.getElementById(id);

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error(NO_SERVER);
  });
  const body = await response.json().catch(() => ({ error: NO_SERVER }));
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const get = (path) => request(path);

// With `keepalive`, a change still arrives if the tab is closed at once. It takes only short bodies.
const LONGEST_KEPT_ALIVE = 20000;

export function post(path, data = {}) {
  const body = JSON.stringify(data);
  const headers = { "Content-Type": "application/json" };
  return request(path, { method: "POST", headers, body, keepalive: body.length < LONGEST_KEPT_ALIVE });
}

export async function loadPicture(path) {
  const picture = new Image();
  picture.src = `api/${path}`;
  await picture.decode().catch(() => {
    throw new Error("This picture cannot be read.");
  });
  return picture;
}

let messageTimer;

export function showError(error) {
  const message = byId("message");
  message.textContent = error.message;
  message.hidden = false;
  clearTimeout(messageTimer);
  if (error.message !== NO_SERVER) messageTimer = setTimeout(() => (message.hidden = true), MESSAGE_MILLISECONDS);
}

let queue = Promise.resolve();
let waitingActions = 0;

/** Runs the user's actions one after the other, so that fast typing cannot overtake a save. */
export function inTurn(action) {
  waitingActions += 1;
  queue = queue.then(action).catch(showError).finally(() => (waitingActions -= 1));
  return queue;
}

window.addEventListener("beforeunload", (event) => {
  if (waitingActions > 1) event.preventDefault();
});

/** `actions` maps key names, in lower case, to functions. "undo" stands for Ctrl-Z. */
export function onKeys(actions) {
  window.addEventListener("keydown", (event) => {
    if (event.target instanceof HTMLInputElement) return;
    const isUndo = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z";
    if (!isUndo && (event.ctrlKey || event.metaKey || event.altKey)) return;
    const name = isUndo ? "undo" : event.key.toLowerCase();
    const isForButton = event.target !== byId("canvas") && event.target !== document.body;
    if (!Object.hasOwn(actions, name) || (isForButton && ["enter", "tab"].includes(name))) return;
    event.preventDefault();
    inTurn(actions[name]);
  });
}

/** `actions` maps the ids of buttons to functions. The keys go back to the picture afterwards. */
export function onClicks(actions) {
  for (const [id, action] of Object.entries(actions)) {
    byId(id).addEventListener("click", () => {
      byId("canvas").focus();
      inTurn(action);
    });
  }
}

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** The list at the side. Each row has a `text`, a `note`, and a function to `open` it. */
export function showList(title, rows, chosen) {
  byId("list-section").hidden = false;
  byId("list-title").textContent = title;
  const items = rows.map((row, index) => {
    const item = element("li", row.text, index === chosen ? "is-chosen" : "");
    item.append(element("span", row.note, "number"));
    item.addEventListener("click", () => inTurn(row.open));
    return item;
  });
  byId("list").replaceChildren(...items);
}

/** Changes that can be taken back. Each is a function that undoes it. */
export class UndoStack {
  #steps = [];

  push(undo) {
    this.#steps.push(undo);
  }

  async undo() {
    await this.#steps.at(-1)?.();
    this.#steps.pop();
  }
}
