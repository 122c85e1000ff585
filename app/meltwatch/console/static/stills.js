// The pictures of kept frames, loaded and decoded before they are shown.

const REMEMBERED = 60;
const LOAD_MS = 20000;
const stills = new Map();

/** An image that can be shown at once, or null if it cannot be had. */
export function still(address) {
  if (!stills.has(address)) {
    const image = Object.assign(new Image(), { src: address, alt: "The frame under review", draggable: false });
    setTimeout(() => image.complete || image.removeAttribute("src"), LOAD_MS);
    const forget = () => stills.delete(address) && null;
    stills.set(address, image.decode().then(() => image, forget));
    if (stills.size > REMEMBERED) stills.delete(stills.keys().next().value);
  }
  return stills.get(address);
}
