const form = document.getElementById("filters");
const rows = [...document.querySelectorAll("#matrix tbody tr")].map((element) => ({
  element,
  text: [element.cells[0].textContent, ...[...element.querySelectorAll("a")].map((link) => link.href)]
    .join(" ")
    .toLowerCase(),
  cells: [...element.querySelectorAll("[data-target]")].map((cell) => cell.dataset),
}));

function isShown(row, { search, target, action, kind, state }) {
  const has = (words, wanted) => !wanted || words.split("|").includes(wanted);
  const fits = (cell) => (!target || cell.target === target) && has(cell.actions, action);
  return (
    search.toLowerCase().split(/\s+/).every((word) => row.text.includes(word)) &&
    has(row.element.dataset.kind, kind) &&
    has(row.element.dataset.state, state) &&
    (!(target || action) || row.cells.some(fits))
  );
}

function update() {
  const filters = Object.fromEntries(new FormData(form));
  for (const row of rows) row.element.hidden = !isShown(row, filters);
  const shown = rows.filter((row) => !row.element.hidden).length;
  form.elements.shown.value = `${shown} of ${rows.length} issues`;
}

form.addEventListener("input", update);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== form.elements.search) {
    event.preventDefault();
    form.elements.search.focus();
  }
});
update();
