// Panning and zooming.

/** Smaller than this, a label cannot be read, so a large graph starts on its focus and not whole. */
const READABLE = 0.66;

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  /** Until the user moves it, it frames the graph by itself. */
  isFree = false;

  /** @param {SVGSVGElement} canvas @param {SVGGElement} world */
  constructor(canvas, world) {
    this.canvas = canvas;
    this.world = world;
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.drag(event));
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    event.preventDefault();
    const { left, top } = this.canvas.getBoundingClientRect();
    const factor = Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 150);
    if (event.ctrlKey || event.metaKey)
      this.zoom(factor, event.clientX - left, event.clientY - top);
    else this.pan(-event.deltaX, -event.deltaY);
  }

  /** @param {PointerEvent} down */
  drag(down) {
    if (down.button) return;
    let last = down;
    const done = new AbortController();
    const move = (/** @type {PointerEvent} */ now) => {
      const [dx, dy] = [now.clientX - last.clientX, now.clientY - last.clientY];
      if (last === down && Math.hypot(dx, dy) < 4) return;
      // From here on it is no click on a box.
      this.canvas.setPointerCapture(down.pointerId);
      this.pan(dx, dy);
      last = now;
    };
    addEventListener("pointermove", move, done);
    for (const end of ["pointerup", "pointercancel"])
      addEventListener(end, () => done.abort(), done);
  }

  /** @param {number} x @param {number} y @param {number} scale */
  place(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  /** @param {number} dx @param {number} dy */
  pan(dx, dy) {
    this.isFree = true;
    this.place(this.x + dx, this.y + dy);
  }

  /** @param {number} factor */
  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const ratio = Math.max(0.03, Math.min(2.5, this.scale * factor)) / this.scale;
    this.isFree = true;
    this.place(x - (x - this.x) * ratio, y - (y - this.y) * ratio, this.scale * ratio);
  }

  /** Shows all of `layout`, or with a `focus`, as much around it as can be read. @param {Layout} layout @param {Box} [focus] */
  frame(layout, focus) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!width || !(layout.width > 0)) return;
    const whole = Math.min(1.15, width / layout.width, height / layout.height);
    const scale = focus && whole < READABLE ? 0.8 : whole;
    const along = (
      /** @type {number} */ room,
      /** @type {number} */ size,
      /** @type {number} */ middle,
    ) =>
      size * scale <= room + 1
        ? (room - size * scale) / 2
        : Math.min(0, Math.max(room - size * scale, room / 2 - middle * scale));
    const [x, y] = focus ? [focus.x + focus.width / 2, focus.y + focus.height / 2] : [0, 0];
    this.place(along(width, layout.width, x), along(height, layout.height, y), scale);
  }

  /** Moves no further than it must to show `box`. @param {Box} box */
  reveal(box) {
    const shift = (
      /** @type {number} */ start,
      /** @type {number} */ size,
      /** @type {number} */ room,
    ) => Math.max(24 - start, Math.min(0, room - 24 - start - size * this.scale));
    this.place(
      this.x + shift(this.x + box.x * this.scale, box.width, this.canvas.clientWidth),
      this.y + shift(this.y + box.y * this.scale, box.height, this.canvas.clientHeight),
    );
  }
}
