// Draws the rows of the graph that are in view, with the root on top, and moves about in them.
import {nameOf} from './data.js';
import {byId, freshPen} from './dom.js';
import {shorten} from './format.js';
import {themeColour} from './palette.js';

/**
 * @typedef {import('./tree.js').Frame} Frame
 * @typedef {import('./tree.js').Tree} Tree
 * @typedef {{frame: Frame, x: number, width: number}} Box
 */

const ROW_HEIGHT = 19, NARROWEST = 0.5, NARROWEST_LABELLED = 24;

export class Graph {
  /** @param {Tree} tree @param {(frame: Frame) => string} colourOf */
  constructor(tree, colourOf) {
    this.tree = tree;
    this.colourOf = colourOf;
    /** The frame that fills the width. */
    this.zoom = tree.root;
    /** @type {?Frame} Under the pointer, or reached by keys. */
    this.focus = null;
    /** @type {Box[][]} */
    this.rows = [];
  }

  /**
   * Keeps the zoom as far as the new tree has it.
   * @param {Tree} tree
   */
  show(tree) {
    this.zoom = tree.isInverted === this.tree.isInverted ? tree.follow(this.zoom) : tree.root;
    this.tree = tree;
    this.focus = null;
    this.layOut();
  }

  /** @param {Frame} frame */
  zoomTo(frame) {
    this.zoom = this.focus = frame;
    this.layOut();
    this.reveal(frame);
  }

  layOut() {
    const width = byId('extent').clientWidth, side = this.tree.side;
    const scale = width / this.zoom.period[side];
    this.rows = this.zoom.path().map(frame => [{frame, x: 0, width}]);
    for (let above = this.rows[this.rows.length - 1]; above.length;) {
      /** @type {Box[]} */
      const row = [];
      for (const box of above) {
        let x = box.x;
        for (const frame of this.tree.childrenOf(box.frame)) {
          const span = frame.period[side] * scale;
          if (span >= NARROWEST) row.push({frame, x, width: span});
          x += span;
        }
      }
      if (row.length) this.rows.push(row);
      above = row;
    }
    byId('extent').style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.draw();
  }

  draw() {
    const scroller = byId('scroller'), canvas = byId('graph'), width = byId('extent').clientWidth;
    const height = Math.min(scroller.clientHeight, this.rows.length * ROW_HEIGHT);
    canvas.style.width = `${width}px`;
    canvas.style.height = `${height}px`;
    const pen = freshPen(canvas, width, height), top = Math.round(scroller.scrollTop);
    pen.font = '11px ui-monospace, monospace';
    pen.textBaseline = 'middle';
    const ink = themeColour('text'), letterWidth = pen.measureText('m').width;
    const end = Math.min(this.rows.length, Math.ceil((top + height) / ROW_HEIGHT));
    for (let depth = Math.floor(top / ROW_HEIGHT); depth < end; depth++) {
      const y = depth * ROW_HEIGHT - top;
      pen.globalAlpha = depth < this.zoom.depth ? 0.55 : 1;
      for (const box of this.rows[depth]) {
        pen.fillStyle = this.colourOf(box.frame);
        pen.fillRect(box.x, y, box.width > 3 ? box.width - 1 : box.width, ROW_HEIGHT - 1);
        pen.fillStyle = pen.strokeStyle = ink;
        if (box.width >= NARROWEST_LABELLED) {
          const label = shorten(nameOf(box.frame.callee), Math.floor((box.width - 7) / letterWidth));
          pen.fillText(label, box.x + 4, y + ROW_HEIGHT / 2, box.width - 6);
        }
        if (box.frame === this.focus)
          pen.strokeRect(box.x + 0.5, y + 0.5, Math.max(box.width - 2, 1), ROW_HEIGHT - 2);
      }
    }
  }

  /** @param {MouseEvent} event @returns {?Frame} */
  frameAt(event) {
    const depth = Math.floor((event.offsetY + byId('scroller').scrollTop) / ROW_HEIGHT);
    const x = event.offsetX + 0.5;
    const found = (this.rows[depth] || []).find(box => x >= box.x && x < box.x + box.width);
    return found ? found.frame : null;
  }

  /** @param {Frame} frame */
  reveal(frame) {
    const scroller = byId('scroller'), y = frame.depth * ROW_HEIGHT;
    const least = y + 4 * ROW_HEIGHT - scroller.clientHeight;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, least), y - ROW_HEIGHT);
    this.focus = frame;
    this.draw();
  }

  /** @param {string} key An arrow. */
  move(key) {
    const from = this.focus || this.zoom, row = this.rows[from.depth];
    const at = row.findIndex(box => box.frame === from);
    const below = (this.rows[from.depth + 1] || []).filter(box => box.frame.parent === from);
    const box = key === 'ArrowUp' ? {frame: from.parent} :
        key === 'ArrowDown' ? below.sort((a, b) => b.width - a.width)[0] :
        row[at + (key === 'ArrowLeft' ? -1 : 1)];
    this.reveal(box && box.frame || from);
  }

  /**
   * Goes to the next of the frames that match, the widest first.
   * @param {Uint8Array} matching
   */
  moveToMatch(matching) {
    const boxes = this.rows.flat().filter(box => matching[box.frame.callee]);
    boxes.sort((a, b) => b.width - a.width);
    const next = boxes[(boxes.findIndex(box => box.frame === this.focus) + 1) % boxes.length];
    if (next) this.reveal(next.frame);
  }
}
