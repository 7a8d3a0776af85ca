// Tiles.

const isChecked = item => item.by === "person";
const isSeen = item => isChecked(item) && !item.imported;
const shownAnswer = item => item.saving?.answer ?? item.answer;
const pictureOf = (item, query) => urlOf("picture", {prompt: null, position: item.position, ...query});

function remarkOn(item) {
  if (item.imported && item.own !== null && item.own !== item.answer) return text("name doubt", `model said ${item.own}`);
  if (item.given !== null && item.given !== item.answer) return text("name doubt", `filed as ${item.given}`);
  if (item.own !== null && item.own !== item.answer) return text("name", `was ${item.own}`);
  return null;
}

function captionOf(item) {
  const answer = shownAnswer(item);
  const mark = item.saving ? "saving…" : isChecked(item) ? (item.imported ? "imported" : "✓")
               : "probability" in item ? percent(item.probability) : "";
  return make("p", {className: "said"}, coloured(text("dot"), answer), text("text", answer ?? "Failed"), text("mark", mark));
}

function showItem(item) {
  const name = "time" in item ? (place.view === "timeline" ? clock(item.time) : `${clock(item.time)} · ${item.id}`) : item.id;
  item.tile.lastChild.replaceChildren(captionOf(item), remarkOn(item) ?? text("name", name));
  item.tile.classList.toggle("checked", isSeen(item) && !item.saving);
  item.tile.classList.toggle("failed", shownAnswer(item) === null);
  item.tile.ariaLabel = `${item.id}: ${shownAnswer(item) ?? "failed"}${isChecked(item) && !item.saving ? ", checked" : ""}`;
  if (item === cursor && !viewer.hidden) showAbout();
}

function withTile(item) {
  const image = make("img", {loading: "lazy", src: pictureOf(item), alt: "", draggable: false});
  image.onerror = () => image.parentNode.classList.add("broken");
  item.tile = make("div", {className: "tile", role: "option", ariaSelected: false, tabIndex: -1, title: item.id},
                   make("div", {className: "picture"}, image), make("span", {className: "select"}), make("div", {className: "caption"}));
  item.tile.onclick = event => clickTile(item, event);
  showItem(item);
  return item;
}

function addItems(added) {
  for (const item of added.map(withTile)) {
    const isGrouped = "group" in item;
    if (isGrouped && items.at(-1)?.group !== item.group) grid.append(make("div", {className: "group", role: "group", ariaLabel: "Copies"}));
    (isGrouped ? grid.lastChild : grid).append(item.tile);
    items.push(item);
  }
}

function update(item, latest) {
  for (const name of ["probability", "second", "second_probability", "newer"]) delete item[name];
  showItem(Object.assign(item, latest));
}

// An answer must not change under the key that is about to confirm it, so those in hand wait until they are let go.
function updateByLearning(item, latest) {
  const isOther = item.answer !== latest.answer;
  if (isOther && (item === cursor || selected.has(item))) {
    item.newer = latest;
    return;
  }
  item.tile.classList.toggle("changed", isOther);
  update(item, latest);
}

const letGo = item => item?.newer && updateByLearning(item, item.newer);

async function refreshItems() {
  const shown = items.slice(-10_000), load = loads;
  if (isLoading || shown.length === 0) return;
  const latest = await call("api/items", {}, shown.map(item => item.position));
  if (load !== loads) return;
  shown.forEach((item, at) => updateByLearning(item, latest[at]));
  if (place.view === "timeline") await loadTracks();
}
