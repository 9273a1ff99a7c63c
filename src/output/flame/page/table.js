// The table of functions.
import {binaryOf, data, functions, Kind, nameOf} from './data.js';
import {byId, element, swatch} from './dom.js';
import {percent, shorten, signed} from './format.js';
import {kindColour} from './palette.js';

const MOST_ROWS = 100, NAME_ROOM = data.isComparison ? 26 : 38;

export class Table {
  /** @param {(callee: number) => void} pick */
  constructor(pick) {
    this.pick = pick;
    this.headings = data.isComparison ? ['\u0394 Self', '\u0394 Total', 'Self'] : ['Self', 'Total'];
    /** Past the headings, it is the name. */
    this.column = 0;
    this.isReversed = false;
    /** @type {Float64Array[]} For each heading, shares by function. */
    this.figures = [];
    /** @type {number[]} */
    this.listed = [];
    this.picked = -1;
    byId('columns').append(...[...this.headings, 'Function'].map((heading, column) => {
      const button = element('button', {}, heading);
      button.addEventListener('click', () => {
        this.isReversed = column === this.column && !this.isReversed;
        this.column = column;
        this.draw();
      });
      return element('th', {class: column < this.headings.length ? 'figure' : ''}, button);
    }));
  }

  /**
   * A change is given as a share of the old total, once that is multiplied by `oldScale`.
   * @param {import('./selection.js').Selection} selection @param {number} oldScale
   * @param {?Uint8Array} matching
   */
  show(selection, oldScale, matching) {
    const now = selection.byFunction(0), old = data.isComparison ? selection.byFunction(1) : now;
    /** @param {Float64Array} periods */
    const shares = periods => periods.map(period => period / (selection.whole[0] || 1));
    /** @param {Float64Array} periods @param {Float64Array} before */
    const changes = (periods, before) => periods.map((period, callee) =>
      (period - before[callee] * oldScale) / (selection.whole[1] * oldScale || selection.whole[0]));
    this.figures = data.isComparison ?
      [changes(now.own, old.own), changes(now.total, old.total), shares(now.own)] :
      [shares(now.own), shares(now.total)];
    this.listed = [];
    for (let callee = 0; callee < functions.count; callee++) {
      if ((now.total[callee] || old.total[callee]) && functions.kind[callee] !== Kind.COMMAND &&
          (!matching || matching[callee]))
        this.listed.push(callee);
    }
    this.draw();
  }

  draw() {
    const figures = this.figures[this.column], direction = this.isReversed ? -1 : 1;
    this.listed.sort((a, b) => direction * (
      figures ? figures[b] - figures[a] || a - b : nameOf(a) < nameOf(b) ? -1 : 1));
    [...byId('columns').children].forEach((heading, column) => {
      const order = this.isReversed === Boolean(figures) ? 'ascending' : 'descending';
      heading.setAttribute('aria-sort', column === this.column ? order : 'none');
    });
    const more = this.listed.length - MOST_ROWS;
    const rows = this.listed.slice(0, MOST_ROWS).map(callee => this.row(callee));
    if (more > 0) {
      rows.push(element('tr', {}, element('td', {colspan: `${this.headings.length + 1}`},
                                          `${more.toLocaleString('en')} more; search to find them`)));
    }
    byId('rows').replaceChildren(...rows);
  }

  /** @param {number} callee */
  row(callee) {
    const figures = this.figures.map((shares, column) => {
      const share = shares[callee], text = percent(share, 1);
      return element('td', {class: 'figure', style: `--share: ${100 * Math.abs(share)}%`},
                     data.isComparison && column < 2 ? signed(text, share) : text);
    });
    const name = element('td', {title: `${nameOf(callee)}\n${binaryOf(callee)}`},
                         swatch(kindColour(functions.kind[callee])),
                         element('span', {class: 'name'}, shorten(nameOf(callee), NAME_ROOM)),
                         element('span', {class: 'binary'}, binaryOf(callee)));
    const row = element('tr', {'tabindex': '0', 'aria-selected': `${callee === this.picked}`},
                        ...figures, name);
    const pick = () => {
      this.picked = callee === this.picked ? -1 : callee;
      for (const other of byId('rows').children)
        other.setAttribute('aria-selected', `${other === row && this.picked >= 0}`);
      this.pick(this.picked);
    };
    row.addEventListener('click', pick);
    row.addEventListener('keydown', event => event.key === 'Enter' && pick());
    return row;
  }
}
