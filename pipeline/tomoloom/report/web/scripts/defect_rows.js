// Ties the rows of the defect table to the viewer.
import { $, $$ } from "./common.js";
import { showDefect, state } from "./state.js";
import { defects } from "./voxels.js";

const defectByNumber = new Map(defects.map((defect) => [defect.number, defect]));
const defectOf = (row) => defectByNumber.get(Number(row.cells[0].dataset.order));
const defectRows = $$("#defects tbody tr").filter(defectOf);

function chooseRow(row) {
  showDefect(defectOf(row));
  $(".panes").scrollIntoView({ block: "nearest" });
}

function rowForKey(row, key) {
  if (key === "ArrowUp") return row.previousElementSibling;
  if (key === "ArrowDown") return row.nextElementSibling;
  return key === "Enter" || key === " " ? row : null;
}

/** Only the table scrolls, and not the page. */
function scrollToRow(row) {
  const frame = $(".defects > div");
  const hiddenAbove = row.offsetTop - $("#defects thead").offsetHeight < frame.scrollTop;
  const hiddenBelow = row.offsetTop + row.offsetHeight > frame.scrollTop + frame.clientHeight;
  if (hiddenAbove || hiddenBelow) frame.scrollTop = row.offsetTop - frame.clientHeight / 2;
}

export const defectTable = {
  draw() {
    for (const row of defectRows) {
      const isChosen = defectOf(row) === state.chosen;
      if (isChosen && row.getAttribute("aria-current") === "false") scrollToRow(row);
      row.setAttribute("aria-current", isChosen);
    }
  },

  listen() {
    for (const row of defectRows) {
      row.tabIndex = 0;
      row.onclick = () => chooseRow(row);
      row.onkeydown = (event) => {
        const next = rowForKey(row, event.key);
        if (!next) return;
        event.preventDefault();
        next.focus();
        chooseRow(next);
      };
    }
  },
};
