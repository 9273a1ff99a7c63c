// The strip of samples over time, on which a range is selected.
import {data, sliceCount} from './data.js';
import {byId, freshPen} from './dom.js';
import {duration} from './format.js';
import {kindColour, matchColour, themeColour} from './palette.js';

/** @typedef {{from: number, to: number}} Range Of slices; it ends before `to`. */

/** @param {Float64Array} periods @param {?Float64Array} matched @param {Range} range */
export function drawStrip(periods, matched, range) {
  const canvas = byId('strip'), width = canvas.clientWidth, height = canvas.clientHeight;
  const pen = freshPen(canvas, width, height);
  const step = width / sliceCount, scale = height / (Math.max(...periods) || 1);
  pen.fillStyle = themeColour('panel');
  pen.fillRect(range.from * step, 0, (range.to - range.from) * step, height);
  for (const bars of matched ? [periods, matched] : [periods]) {
    pen.fillStyle = bars === periods ? kindColour(1) : matchColour();
    for (let slice = 0; slice < sliceCount; slice++) {
      pen.globalAlpha = slice >= range.from && slice < range.to ? 1 : 0.3;
      pen.fillRect(slice * step, height, step - 1, -Math.ceil(bars[slice] * scale));
    }
  }
  /** @param {number} slice */
  const time = slice => duration(slice * data.sliceLength);
  /** @param {number} slice */
  const clock = slice => ((data.startTime + slice * data.sliceLength) / 1e9).toFixed(6);
  byId('axis-start').textContent = '0';
  byId('axis-end').textContent = time(sliceCount);
  byId('range').textContent = range.to - range.from >= sliceCount ? 'Drag to select a time' :
      `${time(range.from)} to ${time(range.to)} (--time ${clock(range.from)},${clock(range.to)})`;
}

/** @param {Range} range @param {(range: Range) => void} choose */
export function listenToStrip(range, choose) {
  const canvas = byId('strip');
  /** @param {number} value @param {number} least @param {number} most */
  const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  /** @param {PointerEvent} event */
  const sliceAt = event =>
    clamp(Math.floor(event.offsetX / canvas.clientWidth * sliceCount), 0, sliceCount - 1);
  let anchor = -1, hasMoved = false;
  canvas.addEventListener('pointerdown', event => {
    canvas.setPointerCapture(event.pointerId);
    anchor = sliceAt(event);
    hasMoved = false;
  });
  canvas.addEventListener('pointermove', event => {
    const slice = sliceAt(event), from = Math.min(anchor, slice), to = Math.max(anchor, slice) + 1;
    hasMoved = hasMoved || slice !== anchor;
    if (anchor >= 0 && hasMoved && (from !== range.from || to !== range.to)) choose({from, to});
  });
  canvas.addEventListener('pointerup', () => {
    // A click selects one slice, or undoes a selection.
    const isWhole = range.to - range.from >= sliceCount;
    if (!hasMoved) choose(isWhole ? {from: anchor, to: anchor + 1} : {from: 0, to: sliceCount});
    anchor = -1;
  });
  canvas.addEventListener('keydown', event => {
    const step = event.key === 'ArrowLeft' ? -1 : event.key === 'ArrowRight' ? 1 : 0;
    if (!step) return;
    event.preventDefault();
    const length = range.to - range.from, from = clamp(range.from + step, 0, sliceCount - length);
    if (event.shiftKey) choose({from: range.from, to: clamp(range.to + step, range.from + 1, sliceCount)});
    else if (length >= sliceCount) choose({from: 0, to: Math.ceil(sliceCount / 10)});
    else choose({from, to: from + length});
  });
}
