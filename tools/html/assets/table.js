// A sortable table. Only its first rows become elements, and it says so. Keys of the view: sort, rows.

const FIRST_ROWS = 25;
const MORE_ROWS = 200;

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {"name" | "detail" | "share" | "number" | "cost" | "action"} style
 * @property {(row: number) => string} text
 * @property {ArrayLike<number>} [values] to sort by, in place of the text
 * @property {number} [whole] of which the values are drawn as parts
 * @property {(row: number) => void} [onPick] makes its cells buttons
 */
/**
 * @typedef {object} Listing
 * @property {Column[]} columns
 * @property {number[]} rows in the order that breaks ties
 * @property {number} [before] how many there were before the search left some out
 * @property {(row: number) => boolean} [isMarked]
 * @property {string} [remark]
 */

class Table {
  /** @param {Address} address */
  constructor(address) {
    this.address = address;
    byId("more").addEventListener("click", () => address.change({ rows: `${this.limit() + MORE_ROWS}` }, "amend"));
  }

  limit() {
    return Math.max(FIRST_ROWS, parseInt(this.address.get("rows"), 10) || 0);
  }

  /** @param {Listing} listing */
  show({ columns, rows, before, isMarked, remark }) {
    const sort = this.address.get("sort"), reversed = sort.endsWith("r"), limit = this.limit();
    const sorted = columns[parseInt(sort, 10)] || columns[0], { values, text } = sorted;
    /** @type {(a: number, b: number) => number} */
    const compare = values ? (a, b) => values[b] - values[a] : (a, b) => compareText(text(a), text(b));
    const shown = [...rows].sort((a, b) => (reversed ? compare(b, a) : compare(a, b))).slice(0, limit);

    refill("table", (table) => {
      this.drawHead(append(append(table, "thead"), "tr"), columns, sorted, reversed);
      columns.forEach((column, index) => {
        // A name may be cut short, but never a figure.
        const longest = column.values ? shown.reduce((most, row) => Math.max(most, column.text(row).length), 0) : 0;
        table.querySelectorAll("th")[index].style.setProperty("--longest", `${longest}ch`);
      });
      const body = append(table, "tbody");
      for (const row of shown) Table.drawRow(append(body, "tr", "", isMarked?.(row) ? "marked" : ""), columns, row);
    });
    byId("table").style.setProperty("--columns", `${columns.filter((column) => column.values).length}`);
    byId("more").hidden = rows.length <= limit;
    const count = (rows.length > limit ? `${formatCount(limit)} of ` : "") + (before === undefined ?
      formatCounted(rows.length, "row") :
      `${formatCounted(rows.length, "matching row")}, out of ${formatCount(before)}`);
    byId("row-count").textContent = byId("more-count").textContent = count;
    byId("more-count").hidden = rows.length <= limit;
    byId("table-remark").textContent = remark || "";
  }

  /** @param {HTMLElement} line @param {Column[]} columns @param {Column} sorted @param {boolean} reversed */
  drawHead(line, columns, sorted, reversed) {
    columns.forEach((column, index) => {
      const cell = append(line, "th", "", column.style), sort = `${index}${column === sorted && !reversed ? "r" : ""}`;
      if (column === sorted) {
        cell.setAttribute("aria-sort", Boolean(column.values) === reversed ? "ascending" : "descending");
      }
      if (column.heading) appendButton(cell, column.heading, () => this.address.change({ sort }));
    });
  }

  /** @param {HTMLElement} line @param {Column[]} columns @param {number} row */
  static drawRow(line, columns, row) {
    for (const { style, text, values, whole, onPick } of columns) {
      const cell = append(line, "td", onPick ? "" : text(row), style);
      if (values && whole) cell.style.setProperty("--part", `${100 * values[row] / whole}%`);
      if (!values) cell.title = shorten(text(row), LONGEST_SHOWN);
      if (onPick && text(row)) appendButton(cell, text(row), () => onPick(row));
    }
  }
}
