// The index: its filters, and reloading without losing them.
import { $, $$ } from "./common.js";
import { sortBy } from "./sorting.js";

const RELOAD_MS = 30_000;

const scanRows = $$("#scans tbody tr:not(.group)");
let sorting = history.state?.sorting;

function applyFilters() {
  const words = $("#search").value.toLowerCase().split(/\s+/);
  const status = $("[name=status]:checked").value;
  for (const row of scanRows) {
    const text = $$(".scan, .findings, .time", row).map((cell) => cell.textContent).join(" ").toLowerCase();
    const hasStatus = !status || $(".badge", row).classList.contains(status);
    row.hidden = !hasStatus || !words.every((word) => text.includes(word));
  }
  let day = null;
  for (const row of $$("#scans tbody tr")) {
    if (row.classList.contains("group")) {
      day = row;
      day.hidden = true;
    } else if (day && !row.hidden) {
      day.hidden = false;
    }
  }
  $("#none-found").hidden = scanRows.some((row) => !row.hidden);
}

/** The page's entry in the history outlasts a reload, and a visit to a report. */
function remember() {
  const checked = $$(".filters :checked").map((input) => input.id || input.value);
  history.replaceState({ search: $("#search").value, checked, sorting }, "");
}

function recall({ search, checked }) {
  $("#search").value = search;
  for (const input of $$(".filters label input")) {
    if (checked.includes(input.id || input.value)) input.checked = true;
  }
  const heading = $$("#scans th").find((heading) => heading.textContent === sorting?.heading);
  if (heading) sortBy(heading, sorting.direction);
}

/** For the cards of a narrow screen. In the page itself they would double its size. */
function copyHeadingsToCells() {
  for (const heading of $$("#scans th[data-heading]")) {
    for (const row of scanRows) row.cells[heading.cellIndex].dataset.heading = heading.dataset.heading;
  }
}

if (scanRows.length) {
  for (const control of $$(".filters [hidden]")) control.hidden = false;
  copyHeadingsToCells();
  if (history.state) recall(history.state);
  applyFilters();
  $(".filters").oninput = () => {
    applyFilters();
    remember();
  };
  $("#scans").addEventListener("sorted", ({ detail }) => {
    sorting = detail;
    remember();
  });
}

if ($("[data-reloads]")) {
  const reloadLater = () => setTimeout(() => location.reload(), RELOAD_MS);
  let timer = reloadLater();
  // It waits for someone who is typing or pointing.
  for (const kind of ["keydown", "pointerdown"]) {
    addEventListener(kind, () => {
      clearTimeout(timer);
      timer = reloadLater();
    });
  }
}
