// Shows who is signed in, their rights, and the sign-out button.

import { get, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, el, fact, fill } from "./dom.js";
import { showShortcuts } from "./keys.js";
import { prose } from "./text.js";

/** All tabs share one cookie. If another tab signs in as someone else, reload, so that the page shows that name. */
export function watchAccount(me) {
  const check = async () => {
    const now = await get("/api/me").catch(() => me);
    if (JSON.stringify(now) !== JSON.stringify(me)) location.reload();
  };
  const tabs = new BroadcastChannel("surefoot");
  tabs.addEventListener("message", check);
  tabs.postMessage("loaded");
  addEventListener("focus", check);
  addEventListener("pagehide", () => tabs.close());
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}

export function showAccount(me) {
  const opener = fill(document.getElementById("account"), el("span.unseen", "Signed in as "), prose(me.name));
  opener.hidden = false;
  opener.addEventListener("click", () => {
    const problem = el("div", { role: "alert" });
    const listed = (names) => prose(names.join(", ") || "None");
    const facts = el(
      "dl.facts",
      fact("Name", prose(me.name)),
      fact("Rights", listed(me.rights)),
      fact("Roles", listed(me.roles)),
    );
    const signOut = () =>
      post("/signout").then(
        () => location.assign("/"),
        (error) => (error.status === 401 ? location.assign("/") : fill(problem, el("p.problem", error.message))),
      );
    const dialog = openDialog(
      "Your sign-in",
      [facts, problem],
      [
        button("Keyboard shortcuts", "quiet", showShortcuts),
        button("Sign out", "", signOut),
        button("Close", "", () => dialog.close()),
      ],
    );
  });
}
