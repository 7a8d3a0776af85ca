const PAGE_ROWS = 60;
const MOST_OPTIONS = 300;
const MOST_OPTION_CHARACTERS = 200;
const TONES = {
  error: "bad", failed: "bad", wrong: "bad", broken: "bad",
  flaky: "warn", "cut short": "warn", "low mass": "warn",
  fixed: "good", passed: "good",
};
const MARKS = { passed: "✓ ", wrong: "✗ " };

const byId = (id) => document.getElementById(id);
const overview = JSON.parse(byId("overview-data").textContent);
const rows = JSON.parse(byId("row-data").textContent);
const hasSeveralPrompts = overview.questions.length > 1;
const number = (count) => count.toLocaleString("en");

function percent(share) {
  if (share <= 0 || share >= 1) return share <= 0 ? "0%" : "100%";
  return `${Math.min(Math.max(100 * share, 0.1), 99.9).toFixed(1)}%`;
}

// Everything is built from elements and text nodes, so no text is ever read as markup.
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

const withProperties = Object.assign;
const button = (selector, onclick, ...children) => withProperties(make(`button${selector}`, ...children), { onclick });

function span(selector, from, to) {
  const element = make(`span${selector}`);
  withProperties(element.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
  return element;
}

// The overview

function drawBar(bar, scale) {
  const track = make("span.track", span(".fill", 0, bar.value / scale), span(".whisker", bar.low / scale, bar.high / scale));
  const parts = [make("bdi.name", bar.name), track, make("b", percent(bar.value)), make("span.quiet", bar.count)];
  const line = bar.facet ? button(".bar", () => showOnly({ [bar.facet]: bar.name }), ...parts) : make("div.bar", ...parts);
  const label = `${bar.name}: ${percent(bar.value)}, 95% interval ${percent(bar.low)} to ${percent(bar.high)}, ${bar.count}`;
  return withProperties(line, { title: label, ariaLabel: label, role: bar.facet ? null : "img" });
}

function drawChart(chart) {
  const highest = Math.max(...chart.bars.map((bar) => bar.high));
  const scale = [0.1, 0.2, 0.4, 0.6].find((end) => highest <= end) ?? 1;
  const ticks = [0, 50, 100].map((tick) => make("span", `${Math.round(tick * scale)}%`));
  const axis = withProperties(make("div.axis", make("div", ...ticks)), { ariaHidden: "true" });
  const bars = make("div.bars", ...chart.bars.map((bar) => drawBar(bar, scale)), axis);
  bars.classList.toggle("long-names", chart.bars.some((bar) => bar.name.length > 20));
  const prompt = chart.prompt && make("p.prompt", make("bdi", chart.prompt));
  return make("section.card", make("h2", chart.title), prompt, make("p.quiet", chart.caption), bars);
}

function drawMatrix({ expected, answered, counts }) {
  const heading = (name, scope) => withProperties(make("th", make("bdi", name)), { scope });
  const lines = expected.map((wanted, y) => {
    const total = counts[y].reduce((sum, count) => sum + count);
    const cells = answered.map((answer, x) => {
      const count = counts[y][x];
      const label = `Expected ${wanted}, answered ${answer}: ${number(count)}`;
      const pick = button("", () => showOnly({ expected: wanted, answer }), number(count));
      const cell = make(answer === wanted ? "td.right" : "td", count ? withProperties(pick, { title: label, ariaLabel: label }) : "·");
      cell.style.setProperty("--heat", `${count ? 15 + (85 * count) / total : 0}%`);
      return cell;
    });
    return make("tr", heading(wanted, "row"), ...cells);
  });
  const top = make("thead", make("tr", make("td"), ...answered.map((name) => heading(name, "col"))));
  const isWide = answered.length > 8 || answered.some((name) => name.length > 12);
  return make(
    isWide ? "section.card.wide" : "section.card",
    make("h2", "Confusion matrix"),
    make("p.quiet", "Runs by what was expected (rows) and what was answered (columns)."),
    make("div.scroller", make("table", top, make("tbody", ...lines))),
  );
}

// A cell that takes the focus is shown with its row's and its column's name, and never under them.
function keepClearOfNames(scroller) {
  const corner = scroller.querySelector("thead td");
  const pad = () => (scroller.style.scrollPadding = `${corner.offsetHeight + 4}px 0 0 ${corner.offsetWidth + 4}px`);
  new ResizeObserver(pad).observe(corner);
  scroller.addEventListener("focusin", ({ target }) => {
    if (!target.matches(":focus-visible")) return; // a cell must not move from under a click
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
    scroller.scrollIntoView({ block: "nearest" });
  });
}

function drawOverview() {
  document.title = `${overview.title} · ${overview.kind} · ommat`;
  byId("kind").textContent = overview.kind;
  byId("title").textContent = overview.title;
  byId("list-title").textContent = overview.noun;
  for (const { name, value } of overview.settings) {
    byId("settings").append(make("div", make("dt", name), make("dd", make("bdi", value))));
  }
  for (const note of overview.notes) byId("notes").append(make("p.note", note));
  const assumed = overview.assumed.map((note) => make("li", make("bdi", note)));
  if (assumed.length) byId("notes").append(make("section.card", make("h2", "Skipped, scaled or assumed"), make("ul.quiet", ...assumed)));
  for (const { name, value, detail } of overview.figures) {
    byId("figures").append(make("div.card", make("dt", name), make("dd.value", value), detail && make("dd.quiet", detail)));
  }
  const charts = overview.charts.map(drawChart);
  if (overview.matrix.expected.length) charts.splice(1, 0, drawMatrix(overview.matrix));
  byId("charts").append(...charts);
  document.querySelectorAll(".scroller").forEach(keepClearOfNames);
}

function describeLimits() {
  const { total, thumbnails, noun } = overview;
  const sentences = [];
  if (rows.length < total) {
    sentences.push(`This list holds the ${number(rows.length)} of ${number(total)} ${noun} that most need a look; the charts count them all.`);
  }
  const made = thumbnails.filter(Boolean).length;
  if (made && thumbnails.length < rows.length) {
    sentences.push(`To keep the page small, only the ${number(made)} that most need a look have thumbnails.`);
  }
  withProperties(byId("limits"), { textContent: sentences.join(" "), hidden: !sentences.length });
}

// The rows. Each has a reply to each of the job's prompts, or one with its error.

const groupOf = (answer) => (answer.outcome === "error" ? undefined : (answer.group ?? answer.text));
const answersOf = (row) => row.replies.flatMap((reply) => reply.answers);

// That of its least certain reply, and Infinity if it has none with choices.
const certaintyOf = (row) => (row.certainty ??= Math.min(...row.replies.map((reply) => reply.likeliest?.[0][1] ?? Infinity)));

function drawAnswer(answer) {
  const { text, group, outcome, count } = answer;
  const asides = [outcome && group && `read as ${group}`, count && `${number(count)} runs`].filter(Boolean);
  const aside = asides.length && make("bdi.quiet", ` · ${asides.join(" · ")}`);
  return make(outcome ? `dd.${outcome}` : "dd", MARKS[outcome], make("bdi.said", text ?? "(empty)"), aside);
}

function drawReply(row, reply, place) {
  const { prompt, choices } = overview.questions[place];
  const facts = make("dl");
  if (row.prompt) facts.append(make("dt", "Prompt"), make("dd", make("bdi", row.prompt)));
  if (row.expected) {
    facts.append(make("dt", "Expected"), make("dd", make("bdi", row.expected), row.scorer && make("bdi.quiet", ` · ${row.scorer}`)));
  }
  for (const isError of [false, true]) {
    const answers = reply.answers.filter((answer) => (answer.outcome === "error") === isError);
    const name = isError ? make("dt", "Error") : withProperties(make("dt", answerName(place)), { title: prompt });
    if (answers.length) facts.append(name, ...answers.map(drawAnswer));
  }
  const likeliest = reply.likeliest?.flatMap(([choice, share]) => [
    make("bdi", choices[choice]),
    make("span.track", span(".fill", 0, share)),
    make("span.share", percent(share)),
  ]);
  return [
    facts,
    likeliest && make("div.likeliest", ...likeliest),
    "lowMass" in reply && make("p.quiet", `The choices hold ${percent(reply.lowMass)} of the probability mass.`),
  ];
}

function drawAbout(row) {
  return make(
    "div.about",
    row.tags && make("p", ...row.tags.map((tag) => make(`span.tag.${TONES[tag]}`, tag))),
    ...row.replies.flatMap((reply, place) => drawReply(row, reply, place)),
    make("h3", make("bdi", row.id)),
  );
}

const drawPicture = (row) => withProperties(make("img"), { src: `data:image/jpeg;base64,${row.thumbnail}`, alt: "" });

function drawRow(row) {
  const picture = row.thumbnail && button(".picture", () => enlarge(row), drawPicture(row));
  return make("li.card", picture && withProperties(picture, { ariaLabel: `Enlarge ${row.id}` }), drawAbout(row));
}

// The enlarged picture

let enlarged = null;

const neighbour = (step) => {
  const pictured = matches.filter((row) => row.thumbnail);
  return pictured[pictured.indexOf(enlarged) + step];
};

function enlarge(row) {
  if (!row) return;
  enlarged = row;
  byId("enlarged").replaceChildren(drawPicture(row), drawAbout(row));
  byId("earlier").ariaDisabled = !neighbour(-1);
  byId("later").ariaDisabled = !neighbour(1);
  if (!byId("viewer").open) byId("viewer").showModal();
}

function setUpViewer() {
  const viewer = byId("viewer");
  byId("earlier").onclick = () => enlarge(neighbour(-1));
  byId("later").onclick = () => enlarge(neighbour(1));
  byId("close").onclick = () => viewer.close();
  viewer.onclick = (event) => {
    if (event.target === viewer) viewer.close(); // on the backdrop
  };
  viewer.onkeydown = ({ key, altKey, metaKey }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step && !altKey && !metaKey) enlarge(neighbour(step));
  };
}

// The view: the filters, the order and the page. It is kept in the address, from which the controls and the list are
// both drawn, so that they agree after Back and a link leads to the same rows.

function answerName(place) {
  return hasSeveralPrompts ? `Answer ${place + 1}` : "Answer";
}

// Each has a select. The answers' are named as the columns of labels.parquet are.
const FACETS = [
  { id: "expected", name: "Expected", valuesOf: (row) => [row.expected] },
  ...overview.questions.map(({ prompt }, place) => ({
    id: place === 0 ? "answer" : `answer_${place + 1}`,
    name: hasSeveralPrompts ? `${answerName(place)}: ${prompt}` : answerName(place),
    valuesOf: (row) => row.replies[place]?.answers.map(groupOf) ?? [],
  })),
];
const FILTERS = ["tag", "search", ...FACETS.map((facet) => facet.id)];

// Rows without a certainty come last either way.
const byCertainty = (sign) => {
  const key = (row) => (Number.isFinite(certaintyOf(row)) ? sign * certaintyOf(row) : 2);
  return (a, b) => key(a) - key(b) || a.n - b.n;
};
const orders = new Map([["", rows]]);
const COMPARE = new Map([["source", (a, b) => a.n - b.n], ["certain", byCertainty(-1)], ["uncertain", byCertainty(1)]]);

let view = {};
let matches = rows;

function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([...FILTERS, "order", "page"].map((key) => [key, given.get(key) ?? ""]));
}

function changeView(changes) {
  // A word that is being typed is one step back, and not one for each letter.
  const isTyping = view.search && changes.search;
  const wanted = Object.entries({ ...view, page: "", ...changes }).filter(([, value]) => value);
  const hash = wanted.length ? `#${new URLSearchParams(wanted)}` : "";
  if (hash !== location.hash) history[isTyping ? "replaceState" : "pushState"](null, "", location.href.split("#")[0] + hash);
  drawView();
}

function searchText(row) {
  return (row.search ??= [row.id, row.prompt, row.expected, ...answersOf(row).map((answer) => answer.text)].join("\n").toLowerCase());
}

function findMatches() {
  const order = COMPARE.has(view.order) ? view.order : "";
  if (!orders.has(order)) orders.set(order, [...rows].sort(COMPARE.get(order)));
  const facets = FACETS.filter(({ id }) => view[id]);
  const words = view.search.toLowerCase().split(/\s+/).filter(Boolean);
  return orders.get(order).filter(
    (row) =>
      (!view.tag || row.tags?.includes(view.tag)) &&
      facets.every(({ id, valuesOf }) => valuesOf(row).includes(view[id])) &&
      words.every((word) => searchText(row).includes(word)),
  );
}

function option(value) {
  const half = MOST_OPTION_CHARACTERS / 2;
  return new Option(value.length > 2 * half ? `${value.slice(0, half)}…${value.slice(-half)}` : value, value);
}

function drawControls() {
  for (const chip of byId("tags").children) chip.ariaPressed = chip.value === view.tag;
  if (byId("search").value !== view.search) byId("search").value = view.search;
  for (const { id } of FACETS) {
    const select = byId(id);
    if (![...select.options].some((known) => known.value === view[id])) select.add(option(view[id]));
    select.value = view[id];
    select.parentElement.hidden = select.length === 1;
  }
  byId("order").value = view.order;
  if (byId("order").selectedIndex < 0) byId("order").value = "";
  byId("clear").hidden = !FILTERS.some((key) => view[key]);
}

const pageCount = () => Math.max(1, Math.ceil(matches.length / PAGE_ROWS));
const nearestPage = (page) => Math.min(Math.max(Math.floor(page) || 1, 1), pageCount());

function drawView() {
  view = viewInAddress();
  matches = findMatches();
  drawControls();
  const page = nearestPage(view.page);
  byId("count").textContent = `${number(matches.length)} of ${number(rows.length)} ${overview.noun}`;
  byId("rows").replaceChildren(...matches.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS).map(drawRow));
  byId("pages").hidden = pageCount() === 1;
  withProperties(byId("page"), { max: pageCount(), value: page });
  byId("page-count").textContent = `of ${number(pageCount())}`;
  byId("previous").ariaDisabled = page === 1;
  byId("next").ariaDisabled = page === pageCount();
}

function goToList() {
  byId("list-title").focus({ preventScroll: true });
  byId("list-title").scrollIntoView();
}

function showOnly(wanted) {
  changeView({ ...Object.fromEntries(FILTERS.map((key) => [key, ""])), ...wanted });
  goToList();
}

function turnTo(page) {
  changeView({ page: nearestPage(page) > 1 ? nearestPage(page) : "" });
  goToList();
}

function countValues(valuesOf) {
  const counts = new Map();
  for (const row of rows) {
    for (const value of valuesOf(row) ?? []) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return counts;
}

function drawFacet({ id, name, valuesOf }) {
  const commonest = [...countValues(valuesOf)].sort((a, b) => b[1] - a[1]).slice(0, MOST_OPTIONS).map(([value]) => value);
  const options = commonest.sort(new Intl.Collator("en", { numeric: true }).compare).map(option);
  const select = withProperties(make("select", new Option("Any", ""), ...options), { id, autocomplete: "off" });
  return withProperties(make("label", make("span", name), select), { title: name });
}

function setUpList() {
  overview.thumbnails.forEach((thumbnail, index) => (rows[index].thumbnail = thumbnail));
  const tags = countValues((row) => row.tags).set("", rows.length);
  for (const tag of ["", ...Object.keys(TONES)].filter((name) => tags.has(name))) {
    const choose = () => changeView({ tag: view.tag === tag ? "" : tag });
    byId("tags").append(withProperties(button("", choose, `${tag || "all"} `, make("b", number(tags.get(tag)))), { value: tag }));
  }
  byId("tags").hidden = tags.size === 1;
  byId("order-field").before(...FACETS.map(drawFacet));
  if (!rows.some((row) => Number.isFinite(certaintyOf(row)))) {
    for (const choice of byId("order").querySelectorAll("[value$=certain]")) choice.remove();
  }

  byId("filters").oninput = ({ target }) => changeView({ [target.id]: target.value });
  byId("clear").onclick = () => showOnly({});
  byId("previous").onclick = () => turnTo(nearestPage(view.page) - 1);
  byId("next").onclick = () => turnTo(nearestPage(view.page) + 1);
  byId("page").onchange = ({ target }) => turnTo(target.valueAsNumber);
  byId("skip").onclick = (event) => {
    event.preventDefault(); // its fragment would replace the view's
    goToList();
  };
  window.onpopstate = () => {
    byId("viewer").close();
    drawView();
  };
  describeLimits();
  drawView();
}

drawOverview();
setUpViewer();
setUpList();
if (location.hash && performance.getEntriesByType("navigation")[0]?.type === "navigate") goToList();
