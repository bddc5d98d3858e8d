// Filters and orders the report's cards by the URL's fragment, which is the only state.
const PAGE = 120;
const $ = id => document.getElementById(id), form = $("filters");
const plain = text => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const cards = [...$("cards").children].map(node => ({node, ...JSON.parse(node.dataset.product)}));
for (const card of cards) card.words = plain(card.words);
const EQUAL = ["card", "shop", "brand", "category", "color", "verdict", "status", "error", "unit"];
const MARKDOWNS = {"any": [0, 101], "under 20%": [0, 20], "20% to 40%": [20, 40], "40% or more": [40, 101]};
// The field and the sign of each order. A card without the value goes last.
const ORDERS = {
  cheapest: ["amount", 1], dearest: ["amount", -1], overpriced: ["gap", -1], underpriced: ["gap", 1],
  markdown: ["markdown", -1], complex: ["complexity", -1], unsure: ["confidence", 1],
};
let shown = PAGE;

function draw() {
  const state = fragment(), words = plain(state.get("q") ?? "").split(/\s+/), band = MARKDOWNS[state.get("markdown")];
  for (const control of form.elements) {
    const value = state.get(control.name) ?? "";
    if (control.options && ![...control.options].some(option => option.value == value)) control.add(new Option(value, value));
    control.value = value;
  }
  const [field, sign] = ORDERS[state.get("sort")] ?? ["card", 1];
  const matching = cards
    .filter(card => EQUAL.every(name => !state.get(name) || `${card[name]}` == state.get(name)))
    .filter(card => words.every(word => card.words.includes(word)))
    .filter(card => !band || card.markdown > 0 && card.markdown >= band[0] && card.markdown < band[1])
    .sort((a, b) => (a[field] == null) - (b[field] == null) || field == "amount" && a.rank - b.rank || sign * (a[field] - b[field]));
  for (const card of matching) card.node.hidden = false;
  $("cards").replaceChildren(...matching.slice(0, shown).map(card => card.node));
  $("more").hidden = matching.length <= shown;
  $("matching").textContent = matching.length.toLocaleString("en");
}

form.oninput = ({target}) => {
  const state = fragment(), isTyping = target.name == "q" && state.has("q");
  for (const name of ["card", "show", "unit", "error"]) state.delete(name);
  if (target.value) state.set(target.name, target.value); else state.delete(target.name);
  history[isTyping ? "replaceState" : "pushState"](null, "", `#${state}`);
  shown = PAGE;
  draw();
};
form.onsubmit = event => event.preventDefault();
$("more").onclick = () => { shown += 4 * PAGE; draw(); };
addEventListener("hashchange", () => { shown = PAGE; draw(); });
addEventListener("pageshow", draw);
addEventListener("click", ({target}) => target.closest("a[href$='show=cards']") && setTimeout(() => $("products").scrollIntoView()));
draw();
