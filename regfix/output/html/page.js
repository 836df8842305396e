const table = document.querySelector("table.kernels thead")?.parentElement;

function sortBy(header) {
  const numeric = header.classList.contains("number");
  const was = header.getAttribute("aria-sort");
  const descending = was ? was === "ascending" : numeric;
  for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const cell = (row) => row.cells[header.cellIndex];
  const compare = numeric
    ? (a, b) => cell(a).dataset.value - cell(b).dataset.value
    : (a, b) => cell(a).textContent.localeCompare(cell(b).textContent, "en", { numeric: true });
  const rows = [...table.tBodies[0].rows].sort((a, b) => (descending ? compare(b, a) : compare(a, b)));
  table.tBodies[0].append(...rows);
}

for (const button of table?.querySelectorAll("th button") ?? []) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}

for (const peak of document.querySelectorAll(".pressure .peak")) {
  const box = peak.closest(".pressure");
  box.scrollTop = peak.offsetTop - box.clientHeight / 2;
}
