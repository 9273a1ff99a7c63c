// The parts of the page that are lists: the pickers, the notes and the legend.
import {cells, data, functions, lanes, nameOf} from './data.js';
import {byId, element, swatch} from './dom.js';
import {counted, percent} from './format.js';
import {changeColour, KIND_NAMES, kindColour} from './palette.js';

const MOST_CHOICES = 300;

export function listEvents() {
  const labels = data.series.filter(series => !series.isOld).map(series => series.name);
  byId('event').append(...[...new Set(labels)].map(
      label => element('option', {value: `${label}`}, data.labels[label])));
  byId('event').hidden = byId('event').children.length < 2;
}

/**
 * Each choice's value is "COMMAND LANE", as in a Choice.
 * @param {number} event A label.
 */
export function listThreads(event) {
  const byLane = new Float64Array(lanes.length);
  for (let cell = 0; cell < cells.count; cell++) byLane[cells.lane[cell]] += cells.period[cell];
  /** @type {Map<number, {value: string, text: string, period: number}>} */
  const commands = new Map();
  const threads = [];
  let whole = 0;
  for (const [number, {series, command, pid, tid}] of lanes.entries()) {
    if (series.name !== event) continue;
    const period = series.isOld ? 0 : byLane[number], text = nameOf(command);
    const entry = commands.get(command) || {value: `${command} -1`, text, period: 0};
    commands.set(command, entry);
    entry.period += period;
    whole += period;
    if (tid !== -1) threads.push({value: `-1 ${number}`, text: `${text} ${pid}/${tid}`, period});
  }
  const groups = Object.entries({Commands: [...commands.values()], Threads: threads});
  byId('thread').replaceChildren(
      element('option', {value: '-1 -1'}, 'All threads'),
      ...groups.filter(([, all]) => all.length).map(([label, all]) => element(
          'optgroup',
          {label: all.length > MOST_CHOICES ? `${label}: the top ${MOST_CHOICES}` : label},
          ...all.sort((a, b) => b.period - a.period).slice(0, MOST_CHOICES).map(
              ({value, text, period}) =>
                element('option', {value}, `${text} (${percent(period, whole)})`)))));
}

/** @param {string=} phrase */
function sentence(phrase) {
  return phrase ? ` ${phrase[0].toUpperCase()}${phrase.slice(1)}.` : '';
}

export function listNotes() {
  const notes = [...data.notes];
  if (data.isThinned) {
    notes.push({
      headline: 'Narrow frames are estimates',
      cause: 'there were more distinct stacks than a page can hold, so rare ones were merged',
      advice: 'for exact figures, draw fewer samples with --time, --comms or --pid',
    });
  }
  byId('notes').hidden = !notes.length;
  byId('notes-summary').textContent =
      `${counted(notes.length, 'warning')}: ${notes.map(note => note.headline).join('; ')}`;
  byId('notes-list').append(...notes.map(note => element(
      'li', {}, element('strong', {}, `${note.headline}.`), sentence(note.cause),
      sentence(note.advice), ...(note.binaries || []).map(path => element('code', {}, path)),
      note.command ? element('code', {}, `$ ${note.command}`) : '')));
}

export function listLegend() {
  const entries = data.isComparison ?
    [['grew', changeColour(0.6)], ['shrank', changeColour(-0.6)], ['within noise', changeColour(0)]] :
    KIND_NAMES.map((name, kind) => [name, kindColour(kind)])
        .filter((_, kind) => functions.kind.includes(kind));
  byId('legend').replaceChildren(
      ...entries.map(([name, colour]) => element('li', {}, swatch(colour), name)));
}
