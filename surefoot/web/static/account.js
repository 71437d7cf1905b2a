// Shows who is signed in, their rights, and the sign-out button.

import { post } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, el, fact, fill } from "./dom.js";
import { showShortcuts } from "./keys.js";
import { prose } from "./text.js";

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
