// A run's images and PDFs, as thumbnails and links.

import { runPath } from "./api.js";
import { el } from "./dom.js";
import { prose } from "./text.js";

const sizeOf = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

export function filesOf(run, files) {
  const one = ({ id, name, media_type, size }) => {
    const href = `${runPath(run)}/files/${encodeURIComponent(id)}`;
    const face = media_type.startsWith("image/") ? el("img", { src: href, alt: "", loading: "lazy" }) : el("div", "PDF");
    return el("li", el("a", { href, target: "_blank" }, face, prose(name)), el("p.soft", sizeOf(size)));
  };
  return files.length > 0 && el("ul.files", files.map(one));
}
