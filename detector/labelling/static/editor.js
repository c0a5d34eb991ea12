// The canvas: a picture with boxes that can be drawn, selected, moved and resized.
//
// A label is {box: [x, y, w, h], name}. It may also be a proposal, which has a `score`, or `is_ignored`.

import { Viewport } from "./viewport.js";

const GRIP = 7; // screen pixels from an edge, within which a drag resizes
const LEAST_DRAG = 7; // screen pixels; less is a click
const LEAST_SIDE = 2; // of a box, in the picture's pixels
const WHEEL_ZOOM = 0.002; // the logarithm of the zoom, for each pixel of scrolling
const TAG_HEIGHT = 18;
const CURSORS = { nw: "nwse", se: "nwse", ne: "nesw", sw: "nesw", n: "ns", s: "ns", e: "ew", w: "ew" };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const tenths = (value) => Math.round(10 * value) / 10;
export const isProposal = (label) => "score" in label;

export function overlap([x, y, width, height], [otherX, otherY, otherWidth, otherHeight]) {
  const across = Math.max(Math.min(x + width, otherX + otherWidth) - Math.max(x, otherX), 0);
  const down = Math.max(Math.min(y + height, otherY + otherHeight) - Math.max(y, otherY), 0);
  return (across * down) / (width * height + otherWidth * otherHeight - across * down);
}

export class Editor {
  picture = null;
  labels = [];
  selected = null;
  /** A box to point at, such as a doubtful place. */
  marked = null;
  #drag = null;
  #pointer = null;
  #isSpaceDown = false;
  /** A box that was just drawn stays selected only while the pointer is on it. */
  #isFleeting = false;

  /**
   * `page` has: colourOf(name); onDraw(box); onReshape(label, box); and, if it needs them, onClick(point) for a
   * click beside all boxes, onZoom(), and fill(context, label, boxOnScreen).
   */
  constructor(canvas, page) {
    Object.assign(this, { canvas, page, view: new Viewport(canvas) });
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", () => this.#release());
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    for (const type of ["keydown", "keyup"]) {
      canvas.addEventListener(type, (event) => {
        if (event.key === " ") this.#isSpaceDown = type === "keydown";
      });
    }
    new ResizeObserver(() => (this.view.isFitted ? this.fit() : this.draw())).observe(canvas);
  }

  get isDragging() {
    return this.#drag !== null;
  }

  /** `size` is that of the original, of which the picture may be a smaller copy. */
  show(picture, size, labels, marked = null) {
    Object.assign(this, { picture, labels, marked, selected: null });
    this.#drag = null;
    this.view.size = size;
    this.view.fit();
    if (marked) this.view.focusOn(marked);
    this.draw();
  }

  setLabels(labels, selected = null, isFleeting = false) {
    Object.assign(this, { labels, selected });
    this.#isFleeting = isFleeting;
    this.#dropFleeting();
    this.draw();
  }

  /** The keys that both pages have. */
  get keys() {
    return {
      f: () => this.fit(),
      escape: () => this.setLabels(this.labels),
      tab: () => {
        const next = this.labels[(this.labels.indexOf(this.selected) + 1) % this.labels.length];
        this.setLabels(this.labels, next ?? null);
      },
    };
  }

  fit() {
    this.view.fit();
    this.draw();
  }

  draw() {
    const { canvas, view } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    if (!this.picture) return;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.drawImage(this.picture, ...view.onScreen([0, 0, ...view.size]));
    const drag = this.#drag;
    for (const label of this.labels) {
      this.#drawLabel(context, label, drag?.box && drag.label === label ? drag.box : label.box);
    }
    if (this.marked) this.#drawFrame(context, view.onScreen(this.marked), "#ff4d4d", [2, 4], GRIP);
    if (drag?.box && !drag.label) this.#drawFrame(context, view.onScreen(drag.box), "#fff", []);
    else if (this.#pointer && canvas.style.cursor === "crosshair") this.#drawGuides(context);
  }

  #drawFrame(context, [x, y, width, height], colour, dashes, rim = 0) {
    const frame = [x - rim, y - rim, width + 2 * rim, height + 2 * rim];
    context.setLineDash(dashes);
    Object.assign(context, { strokeStyle: "#000a", lineWidth: 4 }).strokeRect(...frame);
    Object.assign(context, { strokeStyle: colour, lineWidth: 2 }).strokeRect(...frame);
    context.setLineDash([]);
  }

  #drawLabel(context, label, box) {
    const frame = this.view.onScreen(box);
    const [x, y, width, height] = frame;
    const colour = label.is_ignored ? "#999" : this.page.colourOf(label.name);
    this.page.fill?.(context, label, frame);
    this.#drawFrame(context, frame, colour, isProposal(label) ? [7, 5] : []);
    const text = label.is_ignored ? "ignored" : label.name + (isProposal(label) ? "?" : "");
    context.font = "13px system-ui, sans-serif";
    const top = Math.max(y - TAG_HEIGHT, 0);
    context.fillStyle = isProposal(label) ? "#000b" : colour;
    context.fillRect(x - 1, top, context.measureText(text).width + 10, TAG_HEIGHT);
    context.fillStyle = isProposal(label) ? colour : "#000";
    context.fillText(text, x + 4, top + TAG_HEIGHT - 5);
    if (label !== this.selected) return;
    context.fillStyle = "#fff";
    for (const across of [0, width]) {
      for (const down of [0, height]) context.fillRect(x + across - 4, y + down - 4, 8, 8);
    }
  }

  #drawGuides(context) {
    const [x, y] = this.#pointer;
    context.fillStyle = "#fff6";
    context.fillRect(x, 0, 1, this.canvas.clientHeight);
    context.fillRect(0, y, this.canvas.clientWidth, 1);
  }

  /** Which edges of the label lie under the pointer, such as "nw"; "" inside it; null outside. */
  #gripOn(label) {
    const [x, y, width, height] = this.view.onScreen(label.box);
    const [pointerX, pointerY] = this.#pointer;
    const isNear = (value, start, length) => value > start - GRIP && value < start + length + GRIP;
    if (!isNear(pointerX, x, width) || !isNear(pointerY, y, height)) return null;
    // A small box must keep a middle by which it can be moved.
    const edge = (value, start, length, low, high) => {
      const reach = Math.min(GRIP, length / 4);
      return value < start + reach ? low : value > start + length - reach ? high : "";
    };
    return edge(pointerY, y, height, "n", "s") + edge(pointerX, x, width, "w", "e");
  }

  /** What a drag would change: the selected box, or any box by a corner. Elsewhere it draws a new one. */
  #target() {
    const own = this.selected && this.#gripOn(this.selected);
    if (typeof own === "string") return { label: this.selected, grip: own };
    const label = this.labels.find((each) => this.#gripOn(each)?.length === 2);
    return label ? { label, grip: this.#gripOn(label) } : {};
  }

  #dropFleeting() {
    const hasLeft = this.selected && this.#pointer && this.#gripOn(this.selected) === null;
    if (this.#isFleeting && hasLeft) this.selected = null;
  }

  #press(event) {
    if (!this.picture) return;
    this.canvas.focus();
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointer = [event.offsetX, event.offsetY];
    const isPan = event.button !== 0 || this.#isSpaceDown;
    this.#drag = { start: this.#pointer, isPan, ...(isPan ? {} : this.#target()) };
  }

  #move(event) {
    const before = this.#pointer;
    const pointer = (this.#pointer = [event.offsetX, event.offsetY]);
    const drag = this.#drag;
    if (drag?.isPan) {
      this.view.pan(pointer[0] - before[0], pointer[1] - before[1]);
    } else if (drag) {
      const distance = Math.hypot(pointer[0] - drag.start[0], pointer[1] - drag.start[1]);
      if (drag.box || distance >= LEAST_DRAG) drag.box = this.#draggedBox(drag);
    } else {
      this.#dropFleeting();
      const { label, grip } = this.#target();
      this.canvas.style.cursor = !label ? "crosshair" : grip ? `${CURSORS[grip]}-resize` : "move";
    }
    this.draw();
  }

  #draggedBox({ start, label, grip }) {
    const [startX, startY] = this.view.toPicture(start);
    const [nowX, nowY] = this.view.toPicture(this.#pointer);
    const [pictureWidth, pictureHeight] = this.view.size;
    const [x, y, width, height] = label?.box ?? [startX, startY, 0, 0];
    const [right, down] = [nowX - startX, nowY - startY];
    if (grip === "") {
      const moved = [clamp(x + right, 0, pictureWidth - width), clamp(y + down, 0, pictureHeight - height)];
      return [...moved, width, height].map(tenths);
    }
    const shift = (edge, by) => ((grip ?? "se").includes(edge) ? by : 0);
    const xs = [x + shift("w", right), x + width + shift("e", right)].map((each) => clamp(each, 0, pictureWidth));
    const ys = [y + shift("n", down), y + height + shift("s", down)].map((each) => clamp(each, 0, pictureHeight));
    return [Math.min(...xs), Math.min(...ys), Math.abs(xs[1] - xs[0]), Math.abs(ys[1] - ys[0])].map(tenths);
  }

  #release() {
    const drag = this.#drag;
    this.#drag = null;
    if (!drag || drag.isPan) return;
    if (!drag.box) return this.#click();
    if (Math.min(drag.box[2], drag.box[3]) < LEAST_SIDE) return this.draw();
    if (drag.label) this.page.onReshape(drag.label, drag.box);
    else this.page.onDraw(drag.box);
  }

  /** Selects the smallest box there, so that one within another can be reached. */
  #click() {
    const area = (label) => label.box[2] * label.box[3];
    const under = this.labels.filter((label) => this.#gripOn(label) !== null).sort((a, b) => area(a) - area(b));
    this.setLabels(this.labels, under[0] ?? null);
    if (!under.length) this.page.onClick?.(this.view.toPicture(this.#pointer));
  }

  #wheel(event) {
    event.preventDefault();
    this.view.zoomAt([event.offsetX, event.offsetY], Math.exp(-WHEEL_ZOOM * event.deltaY));
    this.draw();
    this.page.onZoom?.();
  }
}
