// Panning and zooming. However the camera is moved, some box stays in sight.

/**
 * Smaller than this, a label cannot be read, so a large graph starts on its focus and not whole.
 */
const READABLE = 0.66;
/** So many pixels of the nearest box stay in sight. */
const GLIMPSE = 48;

/**
 * `value`, held to the range between two ends, in whichever order they come.
 * @param {number} value @param {number} a @param {number} b
 */
function between(value, a, b) {
  return Math.max(Math.min(a, b), Math.min(Math.max(a, b), value));
}

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  /** Until the user moves it, it frames the graph by itself. */
  isFree = false;
  /** @type {Layout | undefined} */
  layout;
  /** This camera, and any that moves with it. @type {Camera[]} */
  all = [this];

  /**
   * @param {SVGSVGElement} canvas @param {SVGGElement} world
   * @param {boolean} leavesWheel Whether the wheel alone scrolls the page around it.
   * @param {() => void} onMoved Is called when the user has moved it.
   */
  constructor(canvas, world, leavesWheel, onMoved) {
    this.canvas = canvas;
    this.world = world;
    this.onMoved = onMoved;
    canvas.addEventListener("wheel", (event) => this.wheel(event, leavesWheel), { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.drag(event));
  }

  /** @param {Camera} other */
  link(other) {
    this.all = other.all = [this, other];
  }

  /** @param {WheelEvent} event @param {boolean} leavesWheel */
  wheel(event, leavesWheel) {
    const { deltaX, deltaY } = event;
    const isZoom = event.ctrlKey || event.metaKey;
    if (!isZoom && leavesWheel && Math.abs(deltaY) >= Math.abs(deltaX)) return;
    event.preventDefault();
    const { left, top } = this.canvas.getBoundingClientRect();
    if (isZoom)
      return this.zoom(
        Math.exp(-between(deltaY, -30, 30) / 150),
        event.clientX - left,
        event.clientY - top,
      );
    // A mouse has only one wheel, which moves along a graph that is no higher than its canvas.
    const isLow = (this.layout?.bounds.height ?? 0) * this.scale <= this.canvas.clientHeight;
    this.move((camera) => camera.scrolled(isLow ? deltaX + deltaY : deltaX, isLow ? 0 : deltaY));
  }

  /**
   * Where it would be after scrolling, which stops at the edge of the graph.
   * @param {number} dx @param {number} dy
   * @returns {CameraPosition}
   */
  scrolled(dx, dy) {
    const { x, y, width, height } = this.layout?.bounds ?? { x: 0, y: 0, width: 0, height: 0 };
    const along = (/** @type {number[]} */ [at, delta, start, size, room]) => {
      const ends = [-start * this.scale, room - (start + size) * this.scale];
      return size * this.scale <= room && at >= ends[0] && at <= ends[1]
        ? at
        : between(at - delta, Math.min(at, ...ends), Math.max(at, ...ends));
    };
    const { clientWidth, clientHeight } = this.canvas;
    return {
      x: along([this.x, dx, x, width, clientWidth]),
      y: along([this.y, dy, y, height, clientHeight]),
      scale: this.scale,
    };
  }

  /** @param {PointerEvent} down */
  drag(down) {
    if (down.button || !down.isPrimary) return;
    const [starts, done] = [this.all.map(({ x, y }) => ({ x, y })), new AbortController()];
    const onMove = (/** @type {PointerEvent} */ now) => {
      const [dx, dy] = [now.clientX - down.clientX, now.clientY - down.clientY];
      if (
        !now.isPrimary ||
        (!this.canvas.hasPointerCapture(down.pointerId) && Math.hypot(dx, dy) < 4)
      )
        return;
      // From here on it is no click on a box.
      this.canvas.setPointerCapture(down.pointerId);
      this.move(({ scale }, at) => ({ x: starts[at].x + dx, y: starts[at].y + dy, scale }));
    };
    addEventListener("pointermove", onMove, done);
    for (const end of ["pointerup", "pointercancel"])
      addEventListener(end, () => done.abort(), done);
  }

  /** @param {number} factor */
  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const ratio = between(this.scale * factor, 0.03, 2.5) / this.scale;
    this.move((camera) => ({
      x: x - (x - camera.x) * ratio,
      y: y - (y - camera.y) * ratio,
      scale: camera.scale * ratio,
    }));
  }

  /**
   * Moves each of the linked cameras, at the user's wish.
   * @param {(camera: Camera, at: number) => CameraPosition} to
   */
  move(to) {
    this.all.forEach((camera, at) => {
      camera.isFree = true;
      camera.place(to(camera, at));
      const { dx, dy } = camera.nearest(GLIMPSE);
      camera.shift(dx, dy);
    });
    this.onMoved();
  }

  /**
   * The box that needs the least move for `depth` pixels of it to be in sight, and that move.
   * @param {number} depth
   */
  nearest(depth) {
    const { clientWidth, clientHeight } = this.canvas;
    let nearest = { id: -1, dx: 0, dy: 0, distance: Infinity };
    for (const [id, box] of this.layout?.boxes ?? []) {
      const along = (/** @type {number[]} */ [start, size, room]) => {
        const margin = Math.min(depth, size, room / 2);
        return between(0, margin - start - size, room - margin - start);
      };
      const dx = along([this.x + box.x * this.scale, box.width * this.scale, clientWidth]);
      const dy = along([this.y + box.y * this.scale, box.height * this.scale, clientHeight]);
      if (id >= 0 && Math.hypot(dx, dy) < nearest.distance)
        nearest = { id, dx, dy, distance: Math.hypot(dx, dy) };
    }
    return nearest;
  }

  /** The step whose box is nearest to the middle of the canvas, or -1. */
  middleStep() {
    const [x, y] = [
      (this.canvas.clientWidth / 2 - this.x) / this.scale,
      (this.canvas.clientHeight / 2 - this.y) / this.scale,
    ];
    const distance = (/** @type {[number, Box]} */ [, box]) =>
      Math.hypot(box.x + box.width / 2 - x, box.y + box.height / 2 - y);
    const steps = [...(this.layout?.boxes ?? [])].filter(([id]) => id >= 0);
    return steps.sort((a, b) => distance(a) - distance(b))[0]?.[0] ?? -1;
  }

  /** @param {CameraPosition} position */
  place({ x, y, scale }) {
    Object.assign(this, { x, y, scale });
    this.world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  /** @param {number} dx @param {number} dy */
  shift(dx, dy) {
    this.place({ x: this.x + dx, y: this.y + dy, scale: this.scale });
  }

  /**
   * Where it shows the whole graph, or with a `focus`, as much around that as can be read.
   * @param {Box} [focus]
   * @returns {CameraPosition}
   */
  framing(focus) {
    const [{ clientWidth: width, clientHeight: height }, bounds] = [
      this.canvas,
      this.layout?.bounds,
    ];
    if (!width || !bounds?.width) return this;
    const fits = this.all.map(({ layout = this.layout }) =>
      Math.min(width / (layout?.bounds.width || 1), height / (layout?.bounds.height || 1)),
    );
    const whole = Math.min(1.1, ...fits);
    const scale = focus && whole < READABLE ? 0.85 : whole;
    // Linked cameras each have their focus in the middle, so that the two can be compared.
    const isCentred = focus && this.all.length > 1 && whole < READABLE;
    const along = (/** @type {number[]} */ [room, start, size, middle]) =>
      isCentred
        ? room / 2 - middle * scale
        : size * scale <= room + 1
          ? room / 2 - (start + size / 2) * scale
          : between(room / 2 - middle * scale, -start * scale, room - (start + size) * scale);
    const [x, y] = focus ? [focus.x + focus.width / 2, focus.y + focus.height / 2] : [0, 0];
    return {
      x: along([width, bounds.x, bounds.width, x]),
      y: along([height, bounds.y, bounds.height, y]),
      scale,
    };
  }

  /** Moves no further than it must to show `box`. @param {Box} box */
  reveal(box) {
    const along = (/** @type {number[]} */ [start, size, room]) =>
      Math.max(24 - start, Math.min(0, room - 24 - start - size * this.scale));
    const { clientWidth, clientHeight } = this.canvas;
    if (!clientWidth) return;
    const dx = along([this.x + box.x * this.scale, box.width, clientWidth]);
    const dy = along([this.y + box.y * this.scale, box.height, clientHeight]);
    for (const camera of this.all) camera.shift(dx, dy);
  }
}
