"use strict";
// What the other files share. Each keeps its own names in a block, and writes text with `textContent` only.

const rankscope = {
  script: document.currentScript,

  // Calls `prepare` once for each such element, also for those that a live update brings in.
  each(selector, prepare) {
    const prepared = new WeakSet();
    const scan = () => {
      for (const element of document.querySelectorAll(selector)) {
        if (prepared.has(element)) continue;
        prepared.add(element);
        prepare(element);
      }
    };
    document.addEventListener("rankscope:updated", scan);
    scan();
  },

  say(text) {
    const toast = document.getElementById("said");
    toast.textContent = text;
    clearTimeout(rankscope.silence);
    rankscope.silence = setTimeout(() => toast.replaceChildren(), 2000 + 60 * text.length);
  },

  // The answer's JSON. A refusal is thrown, in the words of its problem document.
  async send(method, url, body) {
    const headers = body === undefined ? {} : { "Content-Type": "application/json" };
    const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
    const answer = await response.json().catch(() => ({}));
    if (!response.ok) throw new Error(answer.detail ?? `The server answered ${response.status}.`);
    return answer;
  },
};

rankscope.each("[data-copy]", (button) => {
  button.addEventListener("click", async () => {
    const code = button.parentElement.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent);
    } catch {
      // Over plain HTTP, a page from another machine has no `navigator.clipboard`.
      getSelection().selectAllChildren(code);
      if (!document.execCommand("copy")) return rankscope.say("The command is selected: copy it with Ctrl+C.");
    }
    rankscope.say("Copied.");
  });
});
