// The cursor and the selection.

const targets = () => selected.size > 0 && viewer.hidden ? items.filter(item => selected.has(item)) : cursor ? [cursor] : [];

function moveTo(item, keepsFocus = false) {
  if (!item) return;
  const earlier = cursor;
  cursor = item;
  if (earlier) Object.assign(earlier.tile, {tabIndex: -1}).classList.remove("cursor");
  Object.assign(item.tile, {tabIndex: 0}).classList.add("cursor");
  if (earlier !== item) letGo(earlier);
  if (earlier !== item && hasPlaceholders()) showQuestionOf(item);
  if (viewer.hidden && !keepsFocus) item.tile.focus({preventScroll: true});
  item.tile.scrollIntoView({block: "nearest"});
  if (!viewer.hidden && earlier !== item) showViewer();
  if (items.indexOf(item) > items.length - 12) loadMore();
  showNeedle();
  showControls();
}

function select(chosen) {
  const earlier = [...selected];
  selected.clear();
  for (const item of chosen) selected.add(item);
  for (const item of [...earlier, ...chosen]) item.tile.ariaSelected = selected.has(item);
  earlier.forEach(letGo);
  if (selected.size === 0) anchor = null;
  showControls();
}

function toggle(some) {
  const isOn = some.every(item => selected.has(item));
  select(isOn ? [...selected].filter(item => !some.includes(item)) : [...selected, ...some]);
  anchor = selected.size > 0 ? {item: cursor, kept: [...selected]} : null;
}

function extendTo(item) {
  anchor ??= {item: cursor, kept: []};
  const [from, to] = [items.indexOf(anchor.item), items.indexOf(item)].sort((a, b) => a - b);
  moveTo(item);
  select([...anchor.kept, ...items.slice(from, to + 1)]);
}

function clickTile(item, event) {
  if (event.shiftKey) return extendTo(item);
  moveTo(item);
  if (event.target.matches(".select") || event.ctrlKey || event.metaKey || selected.size > 0) return toggle([item]);
  if (event.target.closest(".picture")) enlarge(true);
}

function neighbour(key) {
  const at = items.indexOf(cursor), step = key === "ArrowRight" || key === "ArrowDown" ? 1 : -1;
  if (key === "Home" || key === "End") return items.at(key === "Home" ? 0 : -1);
  if (key === "ArrowLeft" || key === "ArrowRight" || !viewer.hidden) return items[at + step];
  const boxOf = item => item.tile.getBoundingClientRect(), own = boxOf(cursor);
  const isBeside = (a, b) => Math.abs(a.top - b.top) < 4, distance = item => Math.abs(boxOf(item).left - own.left);
  let best = null;
  for (let i = at + step; items[i] && (!best || isBeside(boxOf(items[i]), boxOf(best))); i += step) {
    if (!isBeside(boxOf(items[i]), own) && (!best || distance(items[i]) < distance(best))) best = items[i];
  }
  return best;
}
