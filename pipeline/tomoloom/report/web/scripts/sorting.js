// Makes the headings of each `.sortable` table sort its rows. A cell sorts by its `data-order`, or else by its text.
import { $$ } from "./common.js";

const collator = new Intl.Collator(undefined, { numeric: true });

function orderOf(cell, isNumeric) {
  if (cell.dataset.order !== undefined) return Number(cell.dataset.order);
  return isNumeric ? NaN : cell.textContent.trim();
}

/** `direction` is "ascending" or "descending". Cells without a number come last either way. */
export function sortBy(heading, direction) {
  const table = heading.closest("table");
  const column = heading.cellIndex;
  const body = table.tBodies[0];
  for (const group of $$(".group", body)) group.remove();
  const rows = [...body.rows];
  const isNumeric = rows.some((row) => row.cells[column].dataset.order !== undefined);
  const orders = new Map(rows.map((row) => [row, orderOf(row.cells[column], isNumeric)]));
  const compare = isNumeric ? (one, other) => one - other : collator.compare;
  const sign = direction === "ascending" ? 1 : -1;

  const blank = rows.filter((row) => Number.isNaN(orders.get(row)));
  const known = rows.filter((row) => !Number.isNaN(orders.get(row)));
  known.sort((one, other) => sign * compare(orders.get(one), orders.get(other)));
  body.append(...known, ...blank);

  for (const other of $$("th", table)) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction);
  table.dispatchEvent(new CustomEvent("sorted", { detail: { heading: heading.textContent, direction } }));
}

/** The first press brings the largest numbers to the top, and text in its alphabetical order. */
function nextDirection(heading) {
  const present = heading.getAttribute("aria-sort");
  if (present) return present === "ascending" ? "descending" : "ascending";
  return heading.classList.contains("number") ? "descending" : "ascending";
}

// A button would not be repeated on each page in print.
for (const heading of $$(".sortable th:not(:empty)")) {
  heading.tabIndex = 0;
  heading.onclick = () => sortBy(heading, nextDirection(heading));
  heading.onkeydown = (event) => {
    if (event.key === "Enter") heading.click();
  };
}
