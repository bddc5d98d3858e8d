// Sorts tables by a column. The order is kept in the URL's fragment, so Back and links restore it.
const fragment = () => new URLSearchParams(location.hash.slice(1));

function sortTable(table) {
  const [column, direction] = (fragment().get(table.dataset.sortable) ?? "").split("-");
  const body = table.tBodies[0], rows = table.original ??= [...body.rows], sign = direction == "ascending" ? 1 : -1;
  const value = row => row.cells[column].dataset.value;
  const compare = (a, b) => !a - !b || sign * (column == "0" ? a.localeCompare(b) : a - b);
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, n) => header.ariaSort = `${n}` === column ? direction : null);
  body.append(...(headers[column] ? rows.toSorted((a, b) => compare(value(a), value(b))) : rows));
}
const sortTables = () => document.querySelectorAll("[data-sortable]").forEach(sortTable);

addEventListener("click", ({target}) => {
  const header = target.closest("[data-sortable] thead th");
  if (!header) return;
  const state = fragment(), first = header.cellIndex ? "descending" : "ascending";
  const direction = header.ariaSort != first ? first : header.cellIndex ? "ascending" : "descending";
  state.set(header.closest("table").dataset.sortable, `${header.cellIndex}-${direction}`);
  location.hash = state;
});
addEventListener("hashchange", sortTables);
sortTables();
