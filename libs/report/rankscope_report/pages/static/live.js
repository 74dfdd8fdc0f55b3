// Keeps each element that has an id and `data-live` as its own page would show it now.
//   data-live          the types of event that may change it, with spaces between
//   data-live-subject  only this run's events count
//   data-live-version  sent as `If-None-Match`; while it stays the same, the element is left alone
//   data-live-waits    on it or inside it: a change is due, so keep looking
//   data-news          on it or inside it, beside an id: read out when it is new or has changed
{
  // The tables follow the log by a moment, so one look after an event may be too early. Hence looks at growing pauses.
  const PAUSES_MS = [250, 1000, 4000], WAITING_MS = 4000, LEAST_GAP_MS = 1000, RECONNECT_MS = 3000;
  const address = rankscope.script.dataset.events;
  const regions = () => [...document.querySelectorAll("[data-live][id]")];
  const typesOf = (region) => region.dataset.live.split(/\s+/).filter(Boolean);
  const within = (region, selector) => [...(region.matches(selector) ? [region] : []), ...region.querySelectorAll(selector)];
  const aside = (className, role) => document.body.appendChild(Object.assign(document.createElement("p"), { className, role }));

  // A function that finds the element again, or the one that has taken its place.
  const finder = (element) => {
    const anchor = element.closest("[id]");
    if (anchor === element) return () => document.getElementById(anchor.id);
    const place = [...anchor.getElementsByTagName(element.localName)].indexOf(element);
    return () => (element.isConnected ? element : document.getElementById(anchor.id)?.getElementsByTagName(element.localName)[place]);
  };

  // Notes what the reader has done in a region. The function returned does it again.
  const remember = (region) => {
    const kept = [];
    const keep = (element, restore) => kept.push([finder(element), restore]);
    for (const element of region.querySelectorAll("*")) {
      const { open, checked, value, scrollTop, scrollLeft, selectionStart, selectionEnd } = element;
      if (element.matches("details")) keep(element, (it) => (it.open = open));
      else if (element.matches("[type=checkbox], [type=radio]")) keep(element, (it) => it.value === value && (it.checked = checked));
      else if (element.matches("select, textarea, input:not([type=file])") && value !== element.defaultValue) keep(element, (it) => (it.value = value));
      if (scrollTop || scrollLeft) keep(element, (it) => it.scrollTo(scrollLeft, scrollTop));
      if (element !== document.activeElement) continue;
      keep(element, (it) => {
        if (it === document.activeElement) return;
        it.focus({ preventScroll: true });
        if (typeof selectionStart === "number") it.setSelectionRange(selectionStart, selectionEnd);
      });
    }
    return () => {
      for (const [find, restore] of kept) {
        const element = find();
        if (element) restore(element);
      }
    };
  };

  // What has not changed stays in place, and with it the selection and a screen reader's position.
  const merge = (old, fresh) => {
    if (old.isEqualNode(fresh)) return;
    if (!fresh.querySelector?.("[id]")) return old.replaceWith(fresh);
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    const unused = [...old.childNodes];
    const pairs = [...fresh.childNodes].map((child) => {
      const place = unused.findIndex((it) => it.nodeName === child.nodeName && it.id === child.id && (it.id || it.className === child.className));
      return [child, place < 0 ? null : unused.splice(place, 1)[0]];
    });
    for (const child of unused) child.remove();
    let next = old.firstChild;
    for (const [child, twin] of pairs) {
      // Moving an element would take its focus, so the white space between rows gives way instead.
      while (twin instanceof Element && next instanceof Text) next = next.nextSibling;
      if (twin && twin === next) next = next.nextSibling;
      else old.insertBefore(twin ?? child, next);
      if (twin) merge(twin, child);
    }
  };

  const newsIn = (region) => new Map(within(region, "[data-news][id]").map((it) => [it.id, it.dataset.news]));

  const follow = () => {
    const reader = aside("unseen", "status"), warning = aside("stale", "status");
    let source, timer, reconnection, isPressed = false, isLooking = false, pauses = [], dueAt = Infinity, restUntil = 0;

    const update = (page) => {
      const news = [];
      let hasChanged = false;
      for (const region of regions()) {
        const fresh = page.getElementById(region.id), version = region.dataset.liveVersion;
        if (!fresh) throw new Error("the page has changed: reload it");
        if (version ? version === fresh.dataset.liveVersion : region.isEqualNode(fresh)) continue;
        const restore = remember(region), known = newsIn(region), { scrollX, scrollY } = window;
        for (const [id, text] of newsIn(fresh)) if (known.get(id) !== text) news.push(text);
        // A new version starts afresh, since scripts have drawn in the old one.
        if (version) region.replaceWith(fresh);
        else merge(region, fresh);
        document.dispatchEvent(new Event("rankscope:updated"));
        restore();
        if (version) scrollTo(scrollX, scrollY);
        hasChanged = true;
      }
      if (hasChanged) document.title = page.title;
      if (news.length) reader.textContent = news.length > 3 ? `${news[0]}, and ${news.length - 1} more updates` : news.join(". ");
    };

    const showGone = (region) => {
      const notice = Object.assign(document.createElement("p"), { className: "notice warn", role: "alert" });
      notice.textContent = region.dataset.liveGone ?? "This is no longer on the server.";
      region.replaceWith(notice);
      if (!regions().length) disconnect();
    };

    const look = async () => {
      dueAt = Infinity;
      isLooking = true;
      const startedAt = performance.now(), [first, second] = regions();
      const version = !second && first?.dataset.liveVersion;
      try {
        const headers = { Accept: "text/html", ...(version && { "If-None-Match": `"${version}"` }) };
        const response = await fetch(location.href, { headers, cache: "no-store" });
        const text = await response.text();
        if (response.status === 404) regions().forEach(showGone);
        else if (response.status === 401 || response.redirected) throw new Error("reload the page to sign in");
        else if (response.status !== 304 && !response.ok) throw new Error(`the server answered ${response.status}`);
        else if (isPressed) pauses.unshift(0); // the click would land on another row
        else if (response.ok) update(new DOMParser().parseFromString(text, "text/html"));
        if (source?.readyState === EventSource.OPEN) warning.textContent = "";
      } catch (error) {
        warning.textContent = `Not updating: ${error instanceof TypeError ? "the server does not answer" : error.message}.`;
        if (!pauses.length) pauses.push(WAITING_MS);
      }
      isLooking = false;
      restUntil = performance.now() + Math.max(LEAST_GAP_MS, 2 * (performance.now() - startedAt));
      if (!pauses.length && regions().some((region) => within(region, "[data-live-waits]").length)) pauses.push(WAITING_MS);
      plan();
    };

    // A look is never put off, so a steady stream of events cannot starve it.
    const plan = () => {
      if (isLooking || !source || !pauses.length) return;
      const at = Math.max(performance.now() + pauses[0], restUntil);
      if (at >= dueAt) return;
      dueAt = at;
      clearTimeout(timer);
      timer = setTimeout(() => (pauses.shift(), look()), at - performance.now());
    };

    const expectChange = () => {
      pauses = [...PAUSES_MS];
      plan();
    };

    const hear = (event) => {
      const { subject } = JSON.parse(event.data);
      for (const region of regions()) {
        const { liveSubject } = region.dataset;
        if (!typesOf(region).includes(event.type) || (liveSubject && liveSubject !== subject)) continue;
        if (liveSubject && event.type === "run.deleted") showGone(region);
        else expectChange();
      }
    };

    const disconnect = () => {
      source?.close();
      source = null;
      dueAt = Infinity;
      clearTimeout(timer);
      clearTimeout(reconnection);
    };

    // A browser allows six connections to a host, so a hidden tab holds none.
    const connect = () => {
      disconnect();
      if (document.hidden || !regions().length) return;
      const types = new Set(regions().flatMap(typesOf));
      source = new EventSource(`${address}?${new URLSearchParams([...types].map((type) => ["type", type]))}`);
      for (const type of types) source.addEventListener(type, hear);
      // The stream starts from now, so whatever came before it is found by looking.
      source.addEventListener("open", expectChange);
      source.addEventListener("error", () => {
        source.close(); // the browser would give up by itself after a proxy's 502
        reconnection = setTimeout(connect, RECONNECT_MS);
        expectChange();
      });
    };

    addEventListener("pointerdown", (event) => (isPressed = event.button === 0), true);
    for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (isPressed = false));
    addEventListener("pagehide", disconnect);
    document.addEventListener("visibilitychange", connect);
    connect();
  };

  if (address && regions().length) follow();
}
