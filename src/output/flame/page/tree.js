// The frames of a graph, made only as far as they are wide enough to be seen.
import {nameOf, nodes} from './data.js';

/** @typedef {import('./selection.js').Selection} Selection */

export class Frame {
  /** @param {?Frame} parent @param {number} callee A function, or -1 for the root. */
  constructor(parent, callee) {
    this.parent = parent;
    this.callee = callee;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** In the recording, and in the old one. */
    this.period = [0, 0];
    this.samples = [0, 0];
    /** @type {number[]} Its node; or if inverted, pairs of a leaf and that leaf's caller here. */
    this.members = [];
    /** @type {?Frame[]} */
    this.children = null;
  }

  /** @param {import('./selection.js').Sums[]} sums @param {number} node */
  add(sums, node) {
    for (let side = 0; side < 2; side++) {
      this.period[side] += sums[side].period[node];
      this.samples[side] += sums[side].samples[node];
    }
  }

  /** @returns {Frame[]} From the root to here. */
  path() {
    const frames = [];
    for (let frame = /** @type {?Frame} */ (this); frame; frame = frame.parent) frames.push(frame);
    return frames.reverse();
  }
}

export class Tree {
  /** @param {Selection} selection @param {boolean} isInverted @param {number} side Gives widths. */
  constructor(selection, isInverted, side) {
    this.selection = selection;
    this.isInverted = isInverted;
    this.side = side;
    this.root = new Frame(null, -1);
    this.root.add(selection.total, nodes.count);
    if (!isInverted) this.root.members.push(nodes.count);
    for (let node = 0; isInverted && node < nodes.count; node++) {
      if (selection.own[0].samples[node] || selection.own[1].samples[node])
        this.root.members.push(node, node);
    }
  }

  /** @param {Frame} frame */
  callees(frame) {
    const children = [];
    for (let node = nodes.firstChild[frame.members[0]]; node >= 0; node = nodes.nextSibling[node]) {
      const child = new Frame(frame, nodes.callee[node]);
      child.members.push(node);
      child.add(this.selection.total, node);
      children.push(child);
    }
    return children;
  }

  /** @param {Frame} frame */
  callers(frame) {
    /** @type {Map<number, Frame>} */
    const children = new Map();
    for (let at = 0; at < frame.members.length; at += 2) {
      const leaf = frame.members[at], node = frame.members[at + 1];
      if (node === nodes.count) continue;
      const child = children.get(nodes.callee[node]) || new Frame(frame, nodes.callee[node]);
      children.set(child.callee, child);
      child.members.push(leaf, nodes.parent[node]);
      child.add(this.selection.own, leaf);
    }
    return [...children.values()];
  }

  /**
   * Callees are in the order of their names, and callers in that of weight.
   * @param {Frame} frame
   */
  childrenOf(frame) {
    if (frame.children) return frame.children;
    const side = this.side;
    const all = this.isInverted ? this.callers(frame) : this.callees(frame);
    return frame.children = all.filter(child => child.period[side]).sort((a, b) => {
      const heavier = this.isInverted ? b.period[side] - a.period[side] : 0;
      return heavier || (nameOf(a.callee) < nameOf(b.callee) ? -1 : 1);
    });
  }

  /**
   * The frame with the path of one from another tree, or as much of it.
   * @param {Frame} other
   */
  follow(other) {
    let frame = this.root;
    for (const step of other.path().slice(1)) {
      const next = this.childrenOf(frame).find(child => child.callee === step.callee);
      if (!next) break;
      frame = next;
    }
    return frame;
  }
}
