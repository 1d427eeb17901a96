// Builds the DOM. Strings always become text nodes, so a model's names cannot inject markup.

const byId = (id) => document.getElementById(id);

// Characters that would be invisible, or would reorder the text around them.
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\p{Bidi_Control}]/gu;

function printable(text) {
  return text.replace(UNPRINTABLE, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

// Replaces the children of `parent`. Lists are flattened, and what is false or empty is left out.
function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) parent.append(typeof child === "string" ? printable(child) : child);
  }
  return parent;
}

// Applies `settings` to `node`: a function becomes an event listener, a "--name" key a CSS
// variable, and anything else an attribute.
function configure(node, settings) {
  for (const [key, value] of Object.entries(settings)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (key.startsWith("--")) node.style.setProperty(key, value);
    else node.setAttribute(key, printable(String(value)));
  }
  return node;
}

function html(tag, settings, ...children) {
  return fill(configure(document.createElement(tag), settings), children);
}

function svg(tag, settings, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(configure(node, settings), children);
}

// Scrolls `pane`, and nothing around it, to put `node` in the middle if it is not all in view.
function reveal(pane, node) {
  const outer = pane.getBoundingClientRect();
  const inner = node.getBoundingClientRect();
  if (inner.top >= outer.top && inner.bottom <= outer.bottom) return;
  pane.scrollTop += (inner.top + inner.bottom - outer.top - outer.bottom) / 2;
}
