// The rank map. A small job is shown in full. Of a large one, the hosts that differ are, above a tile for every host.
{
  const ALL_IN_FULL = 16;
  const MOST_THAT_DIFFER = 8;
  const MOST_TILES = 2048;
  const RANKS_IN_A_ROW = 8; // of those with no known host
  const MOST_ON_A_HOST = 72; // more go on in further rows

  const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
  const expand = (stretches) =>
    stretches.flatMap(([start, stop, step]) => Array.from({ length: Math.ceil((stop - start) / step) }, (_, at) => start + at * step));
  const chunks = (items, size) => Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
  const make = (tag, attributes, ...children) => {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  };
  const mark = () => make("i", { class: "state-mark" });

  // Rows of cells, and the state that most ranks are in. States come with the most telling first.
  const read = (data) => {
    const cells = new Map();
    const states = data.states.map(([name, label, stretches], order) => {
      const ranks = expand(stretches);
      const state = { name, label, order, size: ranks.length };
      for (const rank of ranks) cells.set(rank, { rank, state, host: null, gpu: null });
      return state;
    });
    const usual = states.reduce((most, state) => (state.size >= most.size ? state : most));
    const blamed = new Set(data.blamedHosts);
    const rows = data.hosts.flatMap(([host, stretches, order]) => {
      const own = expand(stretches).map((rank, at) => Object.assign(cells.get(rank), { host, gpu: data.gpuOrders[order][at] }));
      return (own.length ? chunks(own, MOST_ON_A_HOST) : [[]]).map((part) => ({ host, cells: part, blame: blamed.has(host) && data.blame }));
    });
    const homeless = [...cells.values()].filter((cell) => cell.host === null).sort((one, other) => one.rank - other.rank);
    for (const part of chunks(homeless, RANKS_IN_A_ROW)) rows.push({ host: null, cells: part });
    for (const row of rows) {
      const odd = row.cells.map((cell) => cell.state).filter((state) => state !== usual || state.name === "culprit");
      if (row.blame) row.odd = { name: "culprit", order: -1 };
      else if (!row.cells.length) row.odd = { name: "no_evidence", order: states.length };
      else row.odd = odd.sort((one, other) => one.order - other.order)[0];
    }
    return { rows, usual, digits: String([...cells.keys()].reduce((most, rank) => Math.max(most, rank))).length };
  };

  const describeCell = ({ rank, host, gpu, state }) =>
    `Rank ${rank}, ${host === null ? "host not known" : `host ${host}`}, ${gpu === null ? "GPU not known" : `GPU ${gpu}`}: ${state.label}`;

  const describeRows = (rows) => {
    const cells = rows.flatMap((row) => row.cells);
    const sizes = new Map();
    for (const { state } of cells) sizes.set(state, (sizes.get(state) ?? 0) + 1);
    const names = [...new Set([rows[0], rows.at(-1)].map((row) => row.host ?? "Host not known"))].join(" to ");
    const blame = rows.find((row) => row.blame)?.blame;
    const span = cells.length > 1 ? `, ranks ${cells[0].rank} to ${cells.at(-1).rank}` : cells.length ? `, rank ${cells[0].rank}` : "";
    const states = [...sizes].sort(([one], [other]) => one.order - other.order).map(([state, size]) => `${size} ${state.label}`);
    return `${names}${blame ? ` (${blame})` : ""}${span}: ${states.join(", ") || "no rank is tied to it"}`;
  };

  // One stop for the Tab key, within which the arrow keys move.
  const inFull = (rows, name, tell, picked) => {
    const grid = make("div", { class: "rank-rows", role: "grid", "aria-label": name });
    const lines = [];
    for (const row of rows) {
      const line = row.cells.map((cell) => {
        const text = describeCell(cell);
        const classes = `rank-cell rank-${cell.state.name}${cell === picked ? " is-picked" : ""}`;
        return make("span", { class: classes, role: "gridcell", tabindex: -1, "aria-label": text }, mark(), cell.rank);
      });
      if (line.length) lines.push(line);
      const blame = row.blame ? [make("span", { class: "blame" }, `✕ ${row.blame}`)] : [];
      const header = make("span", { role: "rowheader" }, row.host ?? make("span", { class: "note" }, "host not known"), ...blame);
      const content = line.length ? line : [make("span", { class: "note", role: "gridcell" }, "no rank is tied to it")];
      grid.append(make("div", { role: "row", class: row.blame ? "is-blamed" : "" }, header, make("div", { class: "rank-cells" }, ...content)));
    }
    const all = lines.flat();
    let stop = grid.querySelector(".rank-cell.is-picked") ?? grid.querySelector(".rank-culprit") ?? all[0];
    if (stop) stop.tabIndex = 0;
    grid.addEventListener("pointerover", ({ target }) => target.closest(".rank-cell") && tell(target.closest(".rank-cell").ariaLabel));
    grid.addEventListener("focusin", ({ target }) => {
      stop.tabIndex = -1;
      (stop = target).tabIndex = 0;
      tell(target.ariaLabel);
    });
    grid.addEventListener("keydown", (event) => {
      const down = lines.findIndex((line) => line.includes(stop));
      const inLine = (line) => line?.[Math.min(lines[down].indexOf(stop), line.length - 1)];
      const at = all.indexOf(stop);
      const moves = { ArrowLeft: all[at - 1], ArrowRight: all[at + 1], ArrowUp: inLine(lines[down - 1]), ArrowDown: inLine(lines[down + 1]), Home: all[0], End: all.at(-1) };
      if (!(event.key in moves) || event.altKey || event.metaKey) return;
      event.preventDefault();
      moves[event.key]?.focus();
    });
    return grid;
  };

  // A rank's number, else a host's whole name, else a part of one.
  const find = (rows, query) => {
    const number = /^(?:rank\s*)?(\d+)$/.exec(query.replaceAll(",", ""))?.[1];
    const isIt = (cell) => cell.rank === Number(number);
    const row = number && rows.find((one) => one.cells.some(isIt));
    if (row) return { row, cell: row.cells.find(isIt) };
    const named = (test) => rows.filter((one) => one.host !== null && test(one.host.toLowerCase()));
    const [exact] = named((host) => host === query);
    const alike = exact ? [exact] : number ? [] : named((host) => host.includes(query));
    return { row: alike[0], matches: new Set(alike.map((one) => one.host)).size };
  };

  const overview = (part, { rows, usual }, tell) => {
    const perTile = Math.ceil(rows.length / MOST_TILES);
    const groups = chunks(rows, perTile);
    const [board, detail, input] = [".tiles-of-hosts", "[data-part=picked]", "input"].map((selector) => part.querySelector(selector));
    const tiles = groups.map((group) => {
      const [odd] = group.flatMap((row) => row.odd ?? []).sort((one, other) => one.order - other.order);
      return make("span", { class: odd ? `rank-${odd.name}` : `rank-${usual.name} is-usual` }, mark());
    });
    const units = [
      rows.some((row) => row.host !== null) && (perTile > 1 ? counted(perTile, "host") : "host"),
      rows.some((row) => row.host === null) && `${perTile * RANKS_IN_A_ROW} ranks with no known host`,
    ];
    part.querySelector("h3").textContent = `The whole job: a tile for each ${units.filter(Boolean).join(", or ")}`;
    board.style.setProperty("--tile", tiles.length > 512 ? "11px" : "18px");
    board.classList.toggle("is-dense", tiles.length > 512);
    board.append(...tiles);
    part.hidden = false;

    let current = -1;
    const pick = (at, cell, shown = groups[at]) => {
      tiles[current]?.classList.remove("is-picked");
      tiles[(current = at)]?.classList.add("is-picked");
      detail.replaceChildren(...(shown ? [inFull(shown, "The host that was picked", tell, cell)] : []));
      if (shown) tell(cell ? describeCell(cell) : describeRows(shown));
    };
    const tileAt = ({ target }) => tiles.indexOf(target.closest("span"));
    board.addEventListener("pointerover", (event) => tileAt(event) >= 0 && tell(describeRows(groups[tileAt(event)])));
    board.addEventListener("click", (event) => tileAt(event) >= 0 && pick(tileAt(event)));
    board.addEventListener("keydown", (event) => {
      const columns = getComputedStyle(board).gridTemplateColumns.split(" ").length;
      const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -current, End: tiles.length - 1 - current }[event.key];
      if (step === undefined || event.altKey || event.metaKey) return;
      event.preventDefault();
      const next = current < 0 && event.key.startsWith("Arrow") ? 0 : current + step;
      if (tiles[next]) pick(next);
    });
    input.addEventListener("input", () => {
      const query = input.value.trim();
      const { row, cell, matches } = query ? find(rows, query.toLowerCase()) : {};
      if (row) pick(Math.floor(rows.indexOf(row) / perTile), cell, [row]);
      else pick(-1);
      if (!row) tell(query && `No rank or host matches “${query}”.`);
      if (matches > 1) tell(`${describeRows([row])}. It is the first of ${counted(matches, "host")} that match.`);
    });
  };

  rankscope.each("[data-rank-map]", (map) => {
    const job = read(JSON.parse(map.querySelector("script").textContent));
    const readout = map.querySelector(".rank-readout");
    const hint = readout.textContent;
    const tell = (text) => (readout.textContent = text || hint);
    const first = map.querySelector("[data-part=first]");
    map.style.setProperty("--digits", job.digits);
    if (job.rows.length <= ALL_IN_FULL) {
      first.append(inFull(job.rows, "Ranks by host", tell));
    } else {
      const odd = job.rows.filter((row) => row.odd).sort((one, other) => one.odd.order - other.odd.order);
      const shown = odd.slice(0, MOST_THAT_DIFFER);
      const noun = odd.every((row) => row.host !== null) ? "host" : "row";
      const heading = odd.length > shown.length ? `The first ${shown.length} of ${counted(odd.length, noun)} that differ` : "Where ranks differ";
      if (odd.length) first.append(make("h3", {}, heading), inFull(shown, heading, tell));
      overview(map.querySelector("[data-part=all]"), job, tell);
    }
    map.dataset.drawn = "";
  });
}
