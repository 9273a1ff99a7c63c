// Holds what the user has chosen, and keeps the parts of the page in step with it.
import {binaryOf, data, functions, Kind, nameOf, nodes, sliceCount} from './data.js';
import {byId, isPressed} from './dom.js';
import {amount, counted, percent, shorten, signed} from './format.js';
import {Graph} from './graph.js';
import {changeColour, functionColour, KIND_NAMES, matchColour} from './palette.js';
import {listEvents, listLegend, listNotes, listThreads} from './panels.js';
import {findMatches, searchFor, Selection} from './selection.js';
import {drawStrip, listenToStrip} from './strip.js';
import {Table} from './table.js';
import {Tree} from './tree.js';

/** @typedef {import('./tree.js').Frame} ShownFrame */

const searchBox = /** @type {HTMLInputElement} */ (byId('search'));
const eventPicker = /** @type {HTMLSelectElement} */ (byId('event'));
const threadPicker = /** @type {HTMLSelectElement} */ (byId('thread'));

const choice = {event: data.series[data.firstSeries].name, command: -1, lane: -1, from: 0, to: sliceCount};
let selection = new Selection(choice);
/** @type {?import('./selection.js').Matches} What the search found. */
let found = null;
/** @type {?import('./selection.js').Matches} That, or the function picked in the table. */
let marked = null;
const graph = new Graph(new Tree(selection, false, 0), colourOf);
const table = new Table(callee => {
  marked = callee < 0 ? found : findMatches(other => other === callee);
  showMarks();
});

/** What the old recording's periods are multiplied by. */
function oldScale() {
  return isPressed('shares') && selection.whole[1] ? selection.whole[0] / selection.whole[1] : 1;
}

/**
 * Whether the change is under three standard deviations.
 * @param {ShownFrame} frame
 */
function isNoise({period, samples}) {
  const old = period[1] * oldScale();
  const variance = period[0] ** 2 / (samples[0] || 1) + old ** 2 / (samples[1] || 1);
  return (period[0] - old) ** 2 < 9 * variance;
}

/** @param {ShownFrame} frame */
function colourOf(frame) {
  if (marked && marked.functions[frame.callee]) return matchColour();
  if (!data.isComparison) return functionColour(frame.callee);
  const now = frame.period[0], old = frame.period[1] * oldScale();
  return changeColour(isNoise(frame) ? 0 : (now - old) / (Math.max(now, old) || 1));
}

/** @param {number} period */
function inUnits(period) {
  return amount(period, data.series.some(series => series.name === choice.event && series.isTime));
}

/** @param {ShownFrame} frame */
function describeChange(frame) {
  const old = frame.period[1] * oldScale(), change = frame.period[0] - old;
  const size = !old ? 'new' : !frame.period[0] ? 'gone' : signed(percent(change, old), change);
  const before = isPressed('shares') ? percent(frame.period[1], selection.whole[1]) : inUnits(old);
  return `was ${before}: ${size}${isNoise(frame) ? ', within noise' : ''}`;
}

function showDetails() {
  const frame = graph.focus || graph.zoom, kind = functions.kind[frame.callee];
  const parts = [percent(frame.period[0], selection.whole[0]), inUnits(frame.period[0]),
                 counted(frame.samples[0], 'sample')];
  if (data.isComparison) parts.push(describeChange(frame));
  else if (!graph.tree.isInverted)
    parts.push(`self ${percent(selection.own[0].period[frame.members[0]], selection.whole[0])}`);
  if (graph.zoom.parent && frame.depth > graph.zoom.depth)
    parts.push(`${percent(frame.period[graph.tree.side], graph.zoom.period[graph.tree.side])} of the zoom`);
  parts.push(binaryOf(frame.callee), kind === Kind.USER ? '' : KIND_NAMES[kind]);
  byId('details-name').textContent = shorten(nameOf(frame.callee), 110);
  byId('details-figures').textContent = parts.filter(Boolean).join(' \u00b7 ');
}

function showStrip() {
  if (!byId('timeline').hidden)
    drawStrip(selection.overTime(null), marked && selection.overTime(marked.nodes), choice);
}

function showMarks() {
  const shares = (data.isComparison ? [0, 1] : [0]).map(
      side => percent(marked ? selection.periodWithin(marked.nodes, side) : 0, selection.whole[side]));
  byId('matched').textContent = marked ? `${shares[0]} matched${shares[1] ? `, was ${shares[1]}` : ''}` : '';
  showStrip();
  graph.draw();
}

function showTable() {
  byId('functions').hidden = !isPressed('tabulate');
  if (isPressed('tabulate')) table.show(selection, oldScale(), found && found.functions);
}

function showAll() {
  const samples = counted(selection.total[0].samples[nodes.count], 'sample');
  byId('summary').textContent =
      `${samples} of ${data.labels[choice.event]} \u00b7 ${inUnits(selection.whole[0])}`;
  byId('keys').hidden = !isPressed('help');
  listLegend();
  showTable();
  graph.show(new Tree(selection, isPressed('invert'), Number(isPressed('old-widths'))));
  showMarks();
  showDetails();
}

/** @param {Partial<typeof choice>} changes */
function choose(changes) {
  selection = new Selection(Object.assign(choice, changes));
  threadPicker.value = `${choice.command} ${choice.lane}`;
  showAll();
}

/** @param {string} words */
function search(words) {
  searchBox.value = words;
  marked = found = words ? findMatches(searchFor(words)) : null;
  table.picked = -1;
  showTable();
  showMarks();
}

/** @param {?ShownFrame} frame */
function zoomTo(frame) {
  if (frame) graph.zoomTo(frame);
  showDetails();
}

function goToMatch() {
  byId('scroller').focus();
  if (marked) graph.moveToMatch(marked.functions);
}

function undo() {
  if (marked) search('');
  else if (graph.zoom.parent) zoomTo(graph.tree.root);
  else choose({command: -1, lane: -1, from: 0, to: sliceCount});
}

/** @param {KeyboardEvent} event @returns {(() => unknown)=} */
function actionFor({key, target}) {
  if (key === 'Escape') return undo;
  if (target === searchBox) return key === 'Enter' ? goToMatch : undefined;
  if (target === eventPicker || target === threadPicker) return undefined;
  const isOnGraph = target === byId('scroller') || !byId('app').contains(/** @type {Node} */ (target));
  if (isOnGraph && key.startsWith('Arrow')) return () => graph.move(key);
  if (isOnGraph && key === 'Enter') return () => zoomTo(graph.focus);
  /** @type {Record<string, () => unknown>} */
  const actions = {
    '/': () => [searchBox.focus(), searchBox.select()],
    'Backspace': () => zoomTo(graph.zoom.parent),
    'n': goToMatch,
    'c': () => navigator.clipboard.writeText(nameOf((graph.focus || graph.zoom).callee)),
    'i': () => byId('invert').click(),
    'f': () => byId('tabulate').click(),
    't': () => byId('theme').click(),
    '?': () => byId('help').click(),
  };
  return actions[key];
}

function listenToControls() {
  for (const id of ['invert', 'shares', 'old-widths', 'tabulate', 'help']) {
    byId(id).addEventListener('click', () => {
      byId(id).setAttribute('aria-pressed', `${!isPressed(id)}`);
      showAll();
    });
  }
  byId('theme').addEventListener('click', () => [byId('app').classList.toggle('dark'), showAll()]);
  byId('reset').addEventListener('click', () => [undo(), undo(), undo()]);
  searchBox.addEventListener('input', () => search(searchBox.value));
  eventPicker.addEventListener('change', () => {
    listThreads(Number(eventPicker.value));
    choose({event: Number(eventPicker.value), command: -1, lane: -1});
  });
  threadPicker.addEventListener('change', () => {
    const [command, lane] = threadPicker.value.split(' ').map(Number);
    choose({command, lane});
  });
  listenToStrip(choice, choose);
  document.addEventListener('keydown', event => {
    const action = event.ctrlKey || event.metaKey || event.altKey ? null : actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
    showDetails();
  });
}

function listenToGraph() {
  /** @param {?ShownFrame} frame */
  const point = frame => {
    if (frame === graph.focus) return;
    graph.focus = frame;
    byId('graph').title = frame ? nameOf(frame.callee) : '';
    graph.draw();
    showDetails();
  };
  byId('graph').addEventListener('mousemove', event => point(graph.frameAt(event)));
  byId('graph').addEventListener('click', event => zoomTo(graph.frameAt(event)));
  byId('scroller').addEventListener('scroll', () => graph.draw());
  new ResizeObserver(() => [graph.layOut(), showStrip()]).observe(byId('scroller'));
}

/** An SVG shows a still picture until its script runs. */
function replaceStillPicture() {
  byId('still').remove();
  byId('live').removeAttribute('display');
  for (const name of ['width', 'height', 'viewBox']) document.documentElement.removeAttribute(name);
}

if (byId('still')) replaceStillPicture();
byId('app').classList.toggle('dark', matchMedia('(prefers-color-scheme: dark)').matches);
byId('title').textContent = data.title;
byId('timeline').hidden = sliceCount < 2;
byId('shares').hidden = byId('old-widths').hidden = !data.isComparison;
listEvents();
eventPicker.value = `${choice.event}`;
listThreads(choice.event);
listNotes();
listenToControls();
listenToGraph();
showAll();
