// Which part of a picture the canvas shows. A point or box is in the picture's pixels unless it is "on screen".

const MARGIN = 14; // screen pixels round a picture that is fitted
const MOST_ZOOM = 24; // screen pixels for one of the picture's
const FOCUS_SHARE = 0.3; // of the canvas that a box fills when the view goes to it

export class Viewport {
  zoom = 1;
  left = 0;
  top = 0;
  isFitted = true;

  constructor(canvas) {
    this.canvas = canvas;
    this.size = [1, 1];
  }

  get fittedZoom() {
    const { clientWidth, clientHeight } = this.canvas;
    return Math.min((clientWidth - 2 * MARGIN) / this.size[0], (clientHeight - 2 * MARGIN) / this.size[1]);
  }

  fit() {
    this.#centre(this.size[0] / 2, this.size[1] / 2, this.fittedZoom);
    this.isFitted = true;
  }

  focusOn([x, y, width, height]) {
    const { clientWidth, clientHeight } = this.canvas;
    const zoom = FOCUS_SHARE * Math.min(clientWidth / width, clientHeight / height);
    if (zoom > this.fittedZoom) this.#centre(x + width / 2, y + height / 2, Math.min(zoom, MOST_ZOOM));
  }

  /** The point under the pointer stays where it is. */
  zoomAt([screenX, screenY], factor) {
    const [x, y] = this.toPicture([screenX, screenY]);
    const zoom = Math.min(this.zoom * factor, Math.max(MOST_ZOOM, this.fittedZoom));
    if (zoom <= this.fittedZoom) return this.fit();
    Object.assign(this, { zoom, left: screenX - x * zoom, top: screenY - y * zoom, isFitted: false });
  }

  pan(right, down) {
    Object.assign(this, { left: this.left + right, top: this.top + down, isFitted: false });
  }

  toPicture([screenX, screenY]) {
    return [(screenX - this.left) / this.zoom, (screenY - this.top) / this.zoom];
  }

  onScreen([x, y, width, height]) {
    return [this.left + x * this.zoom, this.top + y * this.zoom, width * this.zoom, height * this.zoom];
  }

  #centre(x, y, zoom) {
    const left = this.canvas.clientWidth / 2 - x * zoom;
    const top = this.canvas.clientHeight / 2 - y * zoom;
    Object.assign(this, { zoom, left, top, isFitted: false });
  }
}
