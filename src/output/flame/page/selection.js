// The samples that the user has chosen, and their sums.
import {cells, functions, lanes, nameOf, nodes, SLICES} from './data.js';

/**
 * `event` is a label. `command` and `lane` are -1 for any. The slices end before `to`.
 * @typedef {{event: number, command: number, lane: number, from: number, to: number}} Choice
 * What something weighs in one recording.
 * @typedef {{period: Float64Array, samples: Float64Array}} Sums
 */

/** @param {number} length @returns {Sums[]} For the recording, and for the old one. */
function emptySums(length) {
  return [0, 1].map(() => ({period: new Float64Array(length), samples: new Float64Array(length)}));
}

export class Selection {
  /** @param {Choice} choice */
  constructor(choice) {
    /** For each lane: its recording, or -1 if it is left out. */
    this.sides = Int8Array.from(lanes, (lane, number) => {
      const isChosen = lane.series.name === choice.event && [-1, number].includes(choice.lane) &&
          [-1, lane.command].includes(choice.command);
      return isChosen ? Number(lane.series.isOld) : -1;
    });
    this.own = emptySums(nodes.count + 1);
    for (let cell = 0; cell < cells.count; cell++) {
      const side = this.sides[cells.lane[cell]], slice = cells.slice[cell];
      if (side < 0 || slice < choice.from || slice >= choice.to) continue;
      this.own[side].period[cells.node[cell]] += cells.period[cell];
      this.own[side].samples[cells.node[cell]] += cells.samples[cell];
    }
    this.total = this.own.map(sums => ({period: withCallees(sums.period),
                                        samples: withCallees(sums.samples)}));
    this.whole = this.total.map(sums => sums.period[nodes.count]);
  }

  /** @param {?Uint8Array} within Marks the nodes to count. @returns {Float64Array} By slice. */
  overTime(within) {
    const periods = new Float64Array(SLICES);
    for (let cell = 0; cell < cells.count; cell++) {
      if (this.sides[cells.lane[cell]] === 0 && (!within || within[cells.node[cell]]))
        periods[cells.slice[cell]] += cells.period[cell];
    }
    return periods;
  }

  /** @param {Uint8Array} within @param {number} side */
  periodWithin(within, side) {
    return this.own[side].period.reduce((sum, period, node) => sum + (within[node] ? period : 0), 0);
  }

  /**
   * Periods by function. One that is in a stack several times counts once.
   * @param {number} side
   */
  byFunction(side) {
    const own = new Float64Array(functions.count), total = new Float64Array(functions.count);
    for (let node = 0; node < nodes.count; node++) {
      own[nodes.callee[node]] += this.own[side].period[node];
      if (!isRecursive[node]) total[nodes.callee[node]] += this.total[side].period[node];
    }
    return {own, total};
  }
}

/** @param {Float64Array} own */
function withCallees(own) {
  const total = own.slice();
  for (let node = nodes.count - 1; node >= 0; node--) total[nodes.parent[node]] += total[node];
  return total;
}

function markRecursion() {
  const marks = new Uint8Array(nodes.count), open = new Int32Array(functions.count);
  for (let node = nodes.firstChild[nodes.count]; node >= 0 && node < nodes.count;) {
    marks[node] = open[nodes.callee[node]]++ ? 1 : 0;
    let next = nodes.firstChild[node];
    for (; next < 0 && node < nodes.count; node = nodes.parent[node]) {
      open[nodes.callee[node]]--;
      next = nodes.nextSibling[node];
    }
    node = next;
  }
  return marks;
}

/** Marks the nodes whose function is also among their callers. */
const isRecursive = markRecursion();

/**
 * `functions` marks what matches, and `nodes` the stacks that hold a match.
 * @typedef {{functions: Uint8Array, nodes: Uint8Array}} Matches
 * @param {(callee: number) => boolean} test @returns {Matches}
 */
export function findMatches(test) {
  const matching = Uint8Array.from(functions.kind, (_, callee) => Number(test(callee)));
  const within = new Uint8Array(nodes.count + 1);
  for (let node = 0; node < nodes.count; node++)
    within[node] = matching[nodes.callee[node]] | within[nodes.parent[node]];
  return {functions: matching, nodes: within};
}

/**
 * The words match as they are, or as a regular expression. Capitals make case matter.
 * @param {string} words @returns {(callee: number) => boolean}
 */
export function searchFor(words) {
  const flags = words === words.toLowerCase() ? 'i' : '';
  const patterns = [new RegExp(words.replace(/[^\w\s]/g, '\\$&'), flags)];
  try {
    // "[unknown]" and "operator()" are meant as names, though they are expressions too.
    if (!/^\[.*\]$|\(\)/.test(words)) patterns.push(new RegExp(words, flags));
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  return callee => patterns.some(pattern => pattern.test(nameOf(callee)));
}
