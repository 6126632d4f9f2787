"use strict";
// Builds elements and prepares canvases. Strings only ever become text nodes, never markup.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false && child !== "") node.append(child);
  }
  return node;
}

/** Attributes whose values are functions become listeners. Empty children are left out. */
const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(node, ...children) {
  node.replaceChildren();
  filled(node, {}, children);
}

const link = (text, click) => html("button", { class: "link", type: "button", click }, text);

/** Attributes that let mouse and keyboard work something that is not a button. */
const pressable = (action) => ({
  tabindex: 0,
  click: action,
  keydown: (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action();
  },
});

const RULER = html("canvas").getContext("2d");

/** East Asian letters count as squares even where no font has them, since a saved SVG travels. */
function textWidth(text, size, weight = "normal") {
  RULER.font = `${weight} ${size}px ${THEME.sans}`;
  const narrow = text.replace(WIDE_LETTERS, "");
  const squares = text.match(WIDE_LETTERS)?.length ?? 0;
  return Math.max(RULER.measureText(text).width, RULER.measureText(narrow).width + squares * size);
}

/** Return a cleared context that draws in CSS pixels and is sharp on any screen. */
function freshContext(canvas) {
  const ratio = window.devicePixelRatio || 1;
  const width = Math.round(canvas.clientWidth * ratio);
  const height = Math.round(canvas.clientHeight * ratio);
  if (canvas.width !== width) canvas.width = width;
  if (canvas.height !== height) canvas.height = height;
  const context = canvas.getContext("2d");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.font = `11px ${THEME.sans}`;
  context.textBaseline = "middle";
  return context;
}
