// What the canvas charts share.

const style = getComputedStyle(document.documentElement);

export const colour = (name) => style.getPropertyValue(`--${name}`);

/** A cleared drawing context in CSS pixels, sharp at the screen's density. */
export function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: `11px ${style.fontFamily}`, textBaseline: "middle", lineJoin: "round" });
  return { pen, width, height };
}

export function rule(pen, x0, y0, x1, y1, name, dashes = []) {
  pen.beginPath();
  pen.setLineDash(dashes);
  Object.assign(pen, { strokeStyle: colour(name), lineWidth: 1 });
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.stroke();
  pen.setLineDash([]);
}

export function caption(pen, text, x, y, textAlign, name = "muted") {
  Object.assign(pen, { fillStyle: colour(name), textAlign });
  pen.fillText(text, x, y);
}
