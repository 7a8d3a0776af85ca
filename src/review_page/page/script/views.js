// Loading a view.

const viewQuery = () => ({view: place.view, answer: place.answer, status: place.status, phrase: place.phrase, track: place.track});

async function load() {
  const load = ++loads;
  grid.ariaBusy = isLoading = true;
  loadedWith = summary;
  let page = {items: [], total: 0, more: null};
  // A little of what came before shows where an answer changes.
  const at = Number(place.at) || 0, from = Math.max(0, at - 2);
  try {
    if (place.view === "duplicates" && summary.has_embeddings && !summary.has_duplicates) {
      await inTurn(async () => takeSummary(await call("api/duplicates", {}, [])));
      poll();
    }
    await queue;
    if (place.view === "timeline") await loadTracks();
    loadedWith = summary;
    if (place.view !== "duplicates" || summary.has_duplicates) page = await call("api/items", {...viewQuery(), from});
  } catch (error) {
    if (load === loads) showError(error);
  }
  if (load !== loads) return;
  select([]);
  [items, cursor, first, more] = [[], null, from, page.more];
  grid.replaceChildren();
  addItems(page.items);
  grid.ariaBusy = isLoading = false;
  showHeading(page.total);
  if (items.length === 0) enlarge(false);
  const isTyping = document.activeElement === $("#phrase") && ($("#phrase").value.trim() !== place.phrase || items.length === 0);
  moveTo(items[Math.min(at - from, items.length - 1)], isTyping || document.activeElement.matches("#filters select"));
  if (place.view === "timeline") $(".track:has(.needle)")?.scrollIntoView({block: "nearest"});
  $("#scroller").scrollTop = 0;
  showControls();
}

async function loadMore() {
  if (more === null || isLoading) return;
  const from = more, load = loads;
  more = null;
  try {
    const page = await call("api/items", {...viewQuery(), from});
    if (load !== loads) return;
    addItems(page.items);
    more = page.more;
  } catch (error) {
    if (load === loads) more = from;
    showError(error);
  }
  showControls();
}

function showHeading(total) {
  const [title, hint] = VIEWS[place.view];
  const order = place.phrase && summary.has_embeddings ? ", the nearest first" : "";
  $("#view-title").textContent = title;
  $("#view-hint").textContent = place.view === "all" ? countOf(total, "item") + order : hint;
  $("#filters").hidden = place.view !== "all";
  $("#timeline").hidden = place.view !== "timeline";
  $("#empty").hidden = items.length > 0 || (place.view === "duplicates" && !summary.has_duplicates);
  $("#empty").textContent = isBatch() ? "Every item is checked." : place.view === "all" ? "No item matches." : `No ${title.toLowerCase()}.`;
}

function showControls() {
  const rest = isBatch() ? items.filter(item => !isSeen(item) && !item.saving).length : 0;
  Object.assign($("#confirm-rest"), {hidden: rest === 0, textContent: `Confirm the remaining ${rest}`});
  $("#more").hidden = more === null;
  Object.assign($("#selection"), {hidden: selected.size === 0, textContent: `${number(selected.size)} selected ×`});
  grid.classList.toggle("selecting", selected.size > 0);
  for (const button of document.querySelectorAll("#confirm, #type, #choices button")) button.disabled = !cursor;
  $("#uncheck").disabled = !targets().some(isChecked);
}

async function openAddress() {
  const earlier = place;
  place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!Object.hasOwn(VIEWS, place.view)) place.view = "next";
  $("#phrase").value = place.phrase ?? "";
  $("#status").value = place.status ?? "";
  ++loads;
  grid.ariaBusy = isLoading = true;
  if (!hasFailed) showError(null);
  enlarge(false);
  if (!summary || earlier.prompt !== place.prompt) await poll();
  if (!summary) return;
  showSummary();
  await load();
}
