// The stretch of the run that is on screen, and its mapping to pixels.

const NARROWEST_SECONDS = 0.005;

export class View {
  /** The plot's edges in pixels. Lane names stand to the left. */
  left = 0;
  right = 1;

  constructor(end, onChange) {
    this.end = Math.max(end, NARROWEST_SECONDS);
    this.from = 0;
    this.to = this.end;
    this.onChange = onChange;
  }

  get length() {
    return this.to - this.from;
  }

  get secondsPerPixel() {
    return this.length / (this.right - this.left);
  }

  x(t) {
    return this.left + (t - this.from) / this.secondsPerPixel;
  }

  clampedX(t) {
    return Math.min(this.right, Math.max(this.left, this.x(t)));
  }

  timeAt(x) {
    return Math.min(this.to, Math.max(this.from, this.from + (x - this.left) * this.secondsPerPixel));
  }

  shows(t) {
    return this.from <= t && t <= this.to;
  }

  show(from, to) {
    // In a very long run, a narrower view would be lost to rounding.
    const length = Math.min(this.end, Math.max(to - from, NARROWEST_SECONDS, this.end * 1e-9));
    this.from = Math.max(0, Math.min(this.end - length, (from + to - length) / 2));
    this.to = this.from + length;
    this.onChange();
  }

  /** Keeps the moment `around` where it is. */
  zoom(factor, around = this.from + this.length / 2) {
    const scale = Math.max(1 / factor, NARROWEST_SECONDS / this.length);
    this.show(around - (around - this.from) * scale, around + (this.to - around) * scale);
  }

  pan(seconds) {
    this.show(this.from + seconds, this.to + seconds);
  }

  centre(t) {
    this.pan(t - this.from - this.length / 2);
  }
}
