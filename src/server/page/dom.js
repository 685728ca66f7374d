// Text reaches the document only as text nodes. The server's Content-Security-Policy forbids the other ways.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Returns a function that has `draw` run before the next frame: once, however often it is called. */
export function oncePerFrame(draw) {
  let frame;
  return () => {
    frame ??= requestAnimationFrame(() => {
      frame = undefined;
      draw();
    });
  };
}

/** Fills a description list. A figure that is not known yet is undefined. */
export function showFigures(id, figures) {
  const row = ([name, value]) => [element("dt", "", name), element("dd", "", value ?? "–")];
  byId(id).replaceChildren(...Object.entries(figures).flatMap(row));
}

export const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
