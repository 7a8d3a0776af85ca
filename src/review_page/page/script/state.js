// Users' text reaches the page only through textContent and attributes.

const $ = selector => document.querySelector(selector);
const grid = $("#grid"), viewer = $("#viewer"), editor = $("#editor");

const CHOICE_KEYS = "1234567890qwrtyiopasdfghjklcvbnm";  // without the letters of commands
const TRACKS_PER_PAGE = 20;
const VIEWS = {
  next: ["Worth a look", "Doubtful items, and some at random, since a model can be sure and wrong."],
  all: ["All items", ""],
  timeline: ["Timeline", "Choose a moment to see the frames from there on."],
  duplicates: ["Duplicates", "Copies and near copies, with the one to keep first."],
  audit: ["Audit", "A random sample, which measures the answers and does not teach them. Check every one, right or wrong."],
};

let summary = null;
let place = {};  // what the address says: view, prompt, answer, status, phrase, track, at
let items = [];  // those of the grid, each with its tile
let cursor = null;
let anchor = null;  // of a selection with Shift
const selected = new Set();
let first = 0, more = null;  // places in the view's order
let loads = 0;
let isLoading = false;
let loadedWith = null;  // the summary when the grid was loaded
let tracks = [];
let unsaved = 0;
let hasFailed = false;
