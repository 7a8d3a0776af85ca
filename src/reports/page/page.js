const PAGE_ROWS = 60;
const MOST_OPTIONS = 300;
const TONES = {
  error: "bad", failed: "bad", wrong: "bad", broken: "bad",
  flaky: "warn", "cut short": "warn", "low mass": "warn",
  fixed: "good", passed: "good",
};
const MARKS = { passed: "✓ ", wrong: "✗ " };

const byId = (id) => document.getElementById(id);
const overview = JSON.parse(byId("overview-data").textContent);
const rows = JSON.parse(byId("row-data").textContent);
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
  return make("section.card", make("h2", chart.title), make("p.quiet", chart.caption), bars);
}

function drawMatrix({ expected, answered, counts }) {
  const heading = (name, scope) => withProperties(make("th", make("bdi", name)), { scope, title: name });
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
  return make(
    answered.length > 8 ? "section.card.wide" : "section.card",
    make("h2", "Confusion matrix"),
    make("p.quiet", "Runs by what was expected (rows) and what was answered (columns)."),
    make("div.scroller", make("table", top, make("tbody", ...lines))),
  );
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

// The rows

const groupOf = (answer) => (answer.outcome === "error" ? undefined : (answer.group ?? answer.text));
const certaintyOf = (row) => row.likeliest?.[0][1] ?? -1;

function drawAnswer(answer) {
  const { text, group, outcome, count } = answer;
  const asides = [outcome && group && `read as ${group}`, count && `${number(count)} runs`].filter(Boolean);
  const aside = asides.length && make("bdi.quiet", ` · ${asides.join(" · ")}`);
  return make(outcome ? `dd.${outcome}` : "dd", MARKS[outcome], make("bdi.said", text ?? "(empty)"), aside);
}

function drawRow(row) {
  const facts = make("dl");
  if (row.prompt) facts.append(make("dt", "Prompt"), make("dd", make("bdi", row.prompt)));
  if (row.expected) {
    facts.append(make("dt", "Expected"), make("dd", make("bdi", row.expected), row.scorer && make("bdi.quiet", ` · ${row.scorer}`)));
  }
  for (const name of ["Answer", "Error"]) {
    const answers = row.answers.filter((answer) => (answer.outcome === "error") === (name === "Error"));
    if (answers.length) facts.append(make("dt", name), ...answers.map(drawAnswer));
  }
  const likeliest = row.likeliest?.flatMap(([choice, share]) => [
    make("bdi", overview.choices[choice]),
    make("span.track", span(".fill", 0, share)),
    make("span.share", percent(share)),
  ]);
  const about = make(
    "div.about",
    row.tags && make("p", ...row.tags.map((tag) => make(`span.tag.${TONES[tag]}`, tag))),
    facts,
    likeliest && make("div.likeliest", ...likeliest),
    row.tags?.includes("low mass") && make("p.quiet", `The choices hold ${percent(row.mass)} of the probability mass.`),
    make("h3", make("bdi", row.id)),
  );
  const picture = row.thumbnail && withProperties(make("img"), { src: `data:image/jpeg;base64,${row.thumbnail}`, alt: "" });
  return make("li.card", picture, about);
}

const view = { tag: "", matches: rows, page: 0 };
const orders = { doubt: rows };
const COMPARE = { source: (a, b) => a.n - b.n, certain: (a, b) => certaintyOf(b) - certaintyOf(a) || a.n - b.n };

function searchText(row) {
  return (row.search ??= [row.id, row.prompt, row.expected, ...row.answers.map((answer) => answer.text)].join("\n").toLowerCase());
}

function turnTo(page) {
  const pages = Math.max(1, Math.ceil(view.matches.length / PAGE_ROWS));
  view.page = Math.min(Math.max(page, 0), pages - 1);
  byId("rows").replaceChildren(...view.matches.slice(view.page * PAGE_ROWS, (view.page + 1) * PAGE_ROWS).map(drawRow));
  byId("pages").hidden = pages === 1;
  withProperties(byId("page"), { max: pages, value: view.page + 1 });
  byId("page-count").textContent = `of ${number(pages)}`;
  byId("previous").ariaDisabled = view.page === 0;
  byId("next").ariaDisabled = view.page === pages - 1;
}

function applyFilters() {
  const [expected, answer, order, search] = ["expected", "answer", "order", "search"].map((id) => byId(id).value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  orders[order] ??= [...rows].sort(COMPARE[order]);
  view.matches = orders[order].filter(
    (row) =>
      (!view.tag || row.tags?.includes(view.tag)) &&
      (!expected || row.expected === expected) &&
      (!answer || row.answers.some((given) => groupOf(given) === answer)) &&
      words.every((word) => searchText(row).includes(word)),
  );
  for (const chip of byId("tags").children) chip.ariaPressed = chip.value === view.tag;
  byId("count").textContent = `${number(view.matches.length)} of ${number(rows.length)} ${overview.noun}`;
  byId("clear").hidden = !(view.tag || expected || answer || search);
  turnTo(0);
}

function goToList() {
  byId("list-title").focus({ preventScroll: true });
  byId("list-title").scrollIntoView();
}

const option = (value) => new Option(value.length > 60 ? `${value.slice(0, 60)}…` : value, value);

function showOnly(wanted) {
  view.tag = byId("search").value = "";
  for (const facet of ["expected", "answer"]) {
    const [select, value] = [byId(facet), wanted[facet] ?? ""];
    if (![...select.options].some((known) => known.value === value)) select.add(option(value));
    select.value = value;
  }
  applyFilters();
  goToList();
}

function countValues(valuesOf) {
  const counts = new Map();
  for (const row of rows) {
    for (const value of valuesOf(row) ?? []) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return counts;
}

function fillSelect(select, counts) {
  const commonest = [...counts].sort((a, b) => b[1] - a[1]).slice(0, MOST_OPTIONS).map(([value]) => value);
  select.append(new Option("Any", ""), ...commonest.sort(new Intl.Collator("en", { numeric: true }).compare).map(option));
  select.parentElement.hidden = counts.size === 0;
}

function setUpList() {
  overview.thumbnails.forEach((thumbnail, index) => (rows[index].thumbnail = thumbnail));
  const tags = countValues((row) => row.tags).set("", rows.length);
  for (const tag of ["", ...Object.keys(TONES)].filter((name) => tags.has(name))) {
    const choose = () => {
      view.tag = view.tag === tag ? "" : tag;
      applyFilters();
    };
    byId("tags").append(withProperties(button("", choose, `${tag || "all"} `, make("b", number(tags.get(tag)))), { value: tag }));
  }
  byId("tags").hidden = tags.size === 1;
  fillSelect(byId("expected"), countValues((row) => [row.expected]));
  fillSelect(byId("answer"), countValues((row) => row.answers.map(groupOf)));
  if (!rows.some((row) => row.likeliest)) byId("order").querySelector("[value=certain]").remove();

  const leaf = (page) => {
    turnTo(page);
    goToList();
  };
  byId("filters").oninput = applyFilters;
  byId("clear").onclick = () => showOnly({});
  byId("previous").onclick = () => leaf(view.page - 1);
  byId("next").onclick = () => leaf(view.page + 1);
  byId("page").onchange = (event) => leaf(Math.floor(event.target.valueAsNumber || 1) - 1);
  describeLimits();
  applyFilters();
}

drawOverview();
setUpList();
