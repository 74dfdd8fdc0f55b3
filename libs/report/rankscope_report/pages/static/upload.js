// Gathers dropped or chosen files, each with its path, and sends them as a new run.
{
  const sizeOf = (bytes) => {
    const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
    return power ? `${(bytes / 1024 ** power).toFixed(1)} ${["KiB", "MiB", "GiB"][power - 1]}` : counted(bytes, "byte");
  };
  const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

  // What git or macOS left, which the command line leaves out too.
  const isLitter = (path) => /(^|\/)(\._|(\.git|__MACOSX|\.DS_Store)(\/|$))/.test(path);

  // Calls `take(path, file)` for all that is under a dropped entry, with no file for what cannot be read.
  const walk = async (entry, take, isWanted) => {
    const path = entry.fullPath.slice(1);
    if (isLitter(path)) return;
    try {
      if (entry.isFile) return take(path, await new Promise((resolve, reject) => entry.file(resolve, reject)));
      const reader = entry.createReader();
      while (isWanted()) {
        const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject)); // 100 at most
        if (!batch.length) return;
        await Promise.all(batch.map((child) => walk(child, take, isWanted)));
      }
    } catch {
      take(path, null);
    }
  };

  // Chromium opens all the files of a `FormData` at once, and runs out of handles. A blob's parts it reads in turn.
  const multipart = (fields, files) => {
    const boundary = `rankscope-${crypto.getRandomValues(new Uint32Array(4)).join("")}`;
    const part = (about, content) => [`--${boundary}\r\nContent-Disposition: form-data; ${about}\r\n\r\n`, content, "\r\n"];
    const parts = [
      ...Object.entries(fields).flatMap(([name, text]) => part(`name="${name}"`, text)),
      ...files.flatMap(([path, file]) => part(`name="files"; filename="${path.replace(/["\r\n]/g, encodeURIComponent)}"`, file)),
      `--${boundary}--\r\n`,
    ];
    return new Blob(parts, { type: `multipart/form-data; boundary=${boundary}` });
  };

  rankscope.each("form[data-upload]", (form) => {
    const [summary, alert, sending, submit] = ["[data-chosen]", "[role=alert]", ".sending", "[type=submit]"].map((it) => form.querySelector(it));
    const [progress, progressText] = sending.children;
    const { name: nameField, workload: workloadField } = form.elements;
    const fresh = () => ({ files: [], seen: new Set(), unreadable: [], walks: 0 });
    let chosen = fresh(), request = null;

    const complain = (text) => Object.assign(alert, { textContent: text, hidden: !text });
    const show = () => {
      const { files, unreadable, walks } = chosen;
      const tops = [...new Set(files.map(([path]) => path.replace(/\/.*/s, "/")))];
      const named = tops.length > 4 ? `${tops.slice(0, 3).join(", ")} and ${(tops.length - 3).toLocaleString("en")} more` : tops.join(", ");
      const size = sizeOf(files.reduce((sum, [, file]) => sum + file.size, 0));
      const left = unreadable.length ? ` Left out as unreadable: ${unreadable[0]}${unreadable.length > 1 ? ` and ${unreadable.length - 1} more` : ""}.` : "";
      summary.textContent = walks ? `Listing the files… ${files.length ? files.length.toLocaleString("en") : ""}` : (files.length ? `${counted(files.length, "file")}, ${size}: ${named}` : "There are no files in that.") + left;
      nameField.placeholder = tops.length === 1 ? tops[0].replace(/\/$/, "").slice(0, 255) : "";
      submit.disabled = Boolean(walks || request || !files.length);
      sending.hidden = !request;
    };

    const add = async (gather) => {
      if (request) return rankscope.say("An upload is under way. Cancel it first.");
      const target = chosen;
      const take = (path, file) => {
        if (isLitter(path)) return;
        if (!file) return target.unreadable.push(path);
        // Two nodes' `dmesg.txt` both count, but the same file chosen twice must not.
        const identity = [path, file.size, file.lastModified].join("\n");
        if (target.seen.has(identity)) return;
        target.seen.add(identity);
        if (target.files.push([path, file]) % 1000 === 0 && target === chosen) show();
      };
      form.hidden = false;
      complain("");
      target.walks++;
      show();
      await gather(take, () => target === chosen);
      target.walks--;
      if (target !== chosen) return;
      show();
      submit.focus();
    };

    const clear = () => {
      chosen = fresh();
      form.hidden = true;
      form.reset();
    };

    const send = () => {
      const fields = { name: nameField.value.trim() || nameField.placeholder, workload: workloadField.value.trim() };
      const body = multipart(fields, chosen.files.sort(([one], [other]) => (one < other ? -1 : 1)));
      const end = (complaint) => {
        request = null;
        complain(complaint);
        show();
        submit.focus();
      };
      request = Object.assign(new XMLHttpRequest(), { responseType: "json" }); // `fetch` tells no progress
      request.upload.onprogress = ({ loaded, total }) => {
        Object.assign(progress, { max: total, value: loaded });
        progressText.textContent = loaded < total ? `${sizeOf(loaded)} of ${sizeOf(total)}` : "Sent. The server is storing it…";
      };
      request.onload = ({ target: { status, response } }) => {
        if (status >= 300 || !response?.id) return end(response?.detail ?? `The server answered ${status}.`);
        request = null;
        clear();
        location.assign(form.dataset.upload + response.id);
      };
      request.onerror = () => end("The upload broke off. Either the server is out of reach, or a file cannot be read or has changed since it was chosen. For a log that still grows, send a copy.");
      request.onabort = () => {
        end("");
        rankscope.say(progress.position === 1 ? "Cancelled, but all was sent, so the run may still appear." : "The upload is cancelled.");
      };
      progress.removeAttribute("value");
      progressText.textContent = "Starting…";
      complain("");
      request.open("POST", form.action);
      request.send(body);
      form.querySelector("[data-cancel]").focus();
      show();
    };

    form.addEventListener("submit", (event) => (event.preventDefault(), send()));
    form.querySelector("[data-cancel]").addEventListener("click", () => {
      if (request) return request.abort();
      clear();
      document.querySelector("[data-choose]").focus();
    });
    addEventListener("beforeunload", (event) => request && event.preventDefault());

    for (const button of document.querySelectorAll("[data-choose]")) {
      const input = document.getElementById(button.dataset.choose);
      button.addEventListener("click", () => input.click());
      input.addEventListener("change", () => {
        add((take) => [...input.files].forEach((file) => take(file.webkitRelativePath || file.name, file)));
        input.value = "";
      });
    }

    const veil = document.querySelector(".drop-here");
    const onDrag = (type, handle) =>
      addEventListener(type, (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        handle(event);
      });
    let depth = 0; // each element that the pointer crosses is entered before the last one is left
    onDrag("dragenter", () => (veil.hidden = !++depth));
    onDrag("dragleave", () => (veil.hidden = !(depth = Math.max(0, depth - 1))));
    onDrag("dragover", (event) => (event.dataTransfer.dropEffect = "copy"));
    onDrag("drop", ({ dataTransfer }) => {
      depth = 0;
      veil.hidden = true;
      // The items are gone once this handler returns.
      const items = [...dataTransfer.items].filter((item) => item.kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
      add((take, isWanted) => Promise.all(items.map(([entry, file]) => (entry?.isDirectory ? walk(entry, take, isWanted) : file && take(file.name, file)))));
    });
  });
}
