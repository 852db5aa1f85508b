// Draws an explanation. The address's fragment, such as `#graph/12`, says what is shown.
// All data enters the page as text nodes, never as markup.

const ROW = 28;
const GUTTER = 120;
const CONTEXT = 3;
const MOST_EDITS = 3000;
const OPEN_LINES = 1500;

const find = (selector) => document.querySelector(selector);
const packed = Uint8Array.from(atob(find("#data").textContent), (c) => c.charCodeAt(0));
const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const data = await new Response(stream).json();

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) element.append(child ?? "");
  return element;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const code = (text) => html("code", {}, text);
const faint = (...text) => html("span", { class: "faint" }, text);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

function scaled(amount, unit) {
  const power = Math.min(Math.floor(Math.log10(amount || 1) / 3), 4);
  return `${compact.format(amount / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}${unit}`;
}
const work = ({ bytes, flops }) => `${scaled(bytes, "B")}, ${scaled(flops, "FLOP")}`;

function table(head, rows) {
  const row = (cells, tag) =>
    html(
      "tr",
      {},
      cells.map((cell) => html(tag, {}, cell)),
    );
  return html(
    "table",
    {},
    head && row(head, "th"),
    rows.map((cells) => row(cells, "td")),
  );
}

const part = (title, items, draw) => (items.length ? [html("h3", {}, title), draw(items)] : []);

/** A disclosure whose contents are made when it is first opened. */
function lazy(summary, draw, open) {
  const details = html("details", open ? { open } : {}, html("summary", {}, summary));
  const complete = () => details.children.length > 1 || fill(details, {}, [draw()]);
  details.addEventListener("toggle", complete);
  if (open) complete();
  return details;
}

const shortPlace = (n) => `${data.lines[n][0].split(/[\\/]/).pop()}:${data.lines[n][1]}`;
const place = (n) =>
  n === null ? "" : html("span", { class: "faint", title: data.lines[n][0] }, shortPlace(n));
const sourceLines = (lines) =>
  table(
    null,
    lines.map((n) => [place(n), code(data.lines[n][2])]),
  );
const searchable = ({ name, lines }) => [name, ...lines.map(shortPlace)].join(" ");
const link = (view, n, text) => html("a", { href: `#${view}/${n}` }, text);
const nodeLink = (n) => link("graph", n, `${data.nodes[n].name} #${n}`);
const nodeLinks = (nodes) => html("div", { class: "links" }, nodes.map(nodeLink));

// Passes.

/** The pairs of positions at which two lists agree, by Myers' algorithm; none if they are far apart. */
function commonItems(a, b) {
  const rounds = [];
  const isDown = (d, i) => i === 0 || (i < d && rounds[d - 1][i - 1] < rounds[d - 1][i]);
  const start = (d, i) =>
    d === 0 ? 0 : isDown(d, i) ? rounds[d - 1][i] : rounds[d - 1][i - 1] + 1;
  for (let d = 0; d <= MOST_EDITS; d++) {
    rounds.push(new Int32Array(d + 1));
    for (let i = 0; i <= d; i++) {
      let x = start(d, i);
      while (x < a.length && a[x] === b[x - (2 * i - d)]) x++;
      rounds[d][i] = x;
      if (x < a.length || x - (2 * i - d) < b.length) continue;
      const pairs = [];
      for (; d >= 0; i -= d > 0 && !isDown(d, i) ? 1 : 0, d--) {
        for (x = rounds[d][i] - 1; x >= start(d, i); x--) pairs.push([x, x - (2 * i - d)]);
      }
      return pairs.reverse();
    }
  }
  return [];
}

/** Runs of `[kind, lines]`. Values are renumbered by every pass, so their numbers do not count. */
function diff(before, after) {
  const keys = [before, after].map((lines) => lines.map((line) => line.replace(/%\w+/g, "%")));
  // Leaving out the lines that only one side has makes most diffs short.
  const [left, right] = keys.map((own, side) => {
    const others = new Set(keys[1 - side]);
    return [...own.keys()].filter((i) => others.has(own[i]));
  });
  const pairs = commonItems(
    left.map((i) => keys[0][i]),
    right.map((i) => keys[1][i]),
  );
  const runs = [];
  const add = (kind, line) =>
    runs.at(-1)?.[0] === kind ? runs.at(-1)[1].push(line) : runs.push([kind, [line]]);
  let [x, y] = [0, 0];
  for (const [i, j] of [
    ...pairs.map(([i, j]) => [left[i], right[j]]),
    [before.length, after.length],
  ]) {
    while (x < i) add("removed", `- ${before[x++]}`);
    while (y < j) add("added", `+ ${after[y++]}`);
    if (j < after.length) add("same", `  ${after[y]}`);
    (x++, y++);
  }
  return runs;
}

function drawRun([kind, lines]) {
  const block = (some) => html("pre", { class: kind }, some.join("\n"));
  if (kind !== "same" || lines.length <= 3 * CONTEXT) return block(lines);
  const middle = lines.slice(CONTEXT, -CONTEXT);
  const folded = lazy(faint(count(middle.length, "unchanged line")), () => block(middle));
  return [block(lines.slice(0, CONTEXT)), folded, block(lines.slice(-CONTEXT))];
}

const linesOf = (text) => (text === undefined ? [] : data.texts[text].trimEnd().split("\n"));

/** Each function of a stage or of the one before, with the numbers of its two texts. */
function versions(n) {
  const [before, after] = [n - 1, n].map((i) => new Map(data.stages[Math.max(i, 0)].parts));
  const names = new Set([...after.keys(), ...before.keys()]);
  return [...names].map((name) => ({ name, old: before.get(name), now: after.get(name) }));
}
const changes = (n) => versions(n).filter(({ old, now }) => old !== now);

const passes = {
  items: data.stages,
  row: ({ name }, n) => [code(name), faint(n ? `${changes(n).length || "none"} changed` : "")],
  detail({ name, seconds }, n) {
    let room = OPEN_LINES;
    const isOpen = (text) => (room -= linesOf(text).length) > 0;
    const changed = ({ name, old, now }, i) => {
      const note = old === undefined ? " new" : now === undefined ? " gone" : "";
      const draw = () => diff(linesOf(old), linesOf(now)).map(drawRun);
      return lazy([code(`@${name}`), faint(note)], draw, isOpen(now ?? old) || i === 0);
    };
    const whole = ({ name, now }) =>
      lazy(code(`@${name}`), () => html("pre", {}, data.texts[now]), n === 0);
    return [
      html("h2", {}, n ? `After ${name}` : "As traced"),
      n ? faint(`The pass took ${compact.format(1000 * seconds)} ms.`) : [],
      part("Changed", changes(n), (all) => all.map(changed)),
      part(
        n ? "Unchanged" : "Functions",
        versions(n).filter(({ old, now }) => old === now),
        (all) => all.map(whole),
      ),
    ];
  },
};

// The graph: groups in the order that they run, and an arc for each that reads another's result.

const readers = data.nodes.map(() => []);
const kernelsOf = data.nodes.map(() => []);
data.nodes.forEach(({ inputs }, n) => inputs.forEach((input) => readers[input].push(n)));
data.kernels.forEach(({ nodes }, k) => nodes.forEach((n) => kernelsOf[n].push(k)));

function arc(from, to) {
  const reach = GUTTER * (1 - 1 / (1 + Math.sqrt(to - from) / 7)) * 1.3;
  const [top, bottom, x] = [
    (from + 0.5) * ROW,
    (to + 0.5) * ROW,
    GUTTER - Math.min(reach, GUTTER - 4),
  ];
  const bend = Math.min((bottom - top) / 2, 2 * ROW);
  const d = `M${GUTTER},${top} Q${x},${top} ${x},${top + bend} V${bottom - bend} Q${x},${bottom} ${GUTTER},${bottom}`;
  return svg("path", { d, "data-from": from, "data-to": to });
}

const graph = {
  items: data.nodes,
  search: (node) =>
    [searchable(node), ...node.ops.map(([op]) => op), ...node.stored.map((x) => x[2])].join(" "),
  row: ({ name, ops, types }, n) => [
    code(`${name} #${n}`),
    faint(ops.length ? `${count(ops.length, "op")} → ` : "", types),
  ],
  backdrop: () =>
    svg(
      "svg",
      { width: GUTTER + 5, height: ROW * data.nodes.length },
      data.nodes.map(({ inputs }, n) => inputs.map((input) => arc(input, n))),
      data.nodes.map((_, n) => svg("circle", { cx: GUTTER, cy: (n + 0.5) * ROW, r: 3 })),
    ),
  detail(node, n) {
    for (const path of document.querySelectorAll("path[class]")) path.removeAttribute("class");
    for (const [end, name] of [
      ["to", "in"],
      ["from", "out"],
    ]) {
      for (const path of document.querySelectorAll(`path[data-${end}="${n}"]`))
        path.setAttribute("class", name);
    }
    const reason = ([op, line, name, why]) =>
      html(
        "div",
        { class: "reason" },
        code(op),
        " ",
        place(line),
        html("div", {}, why, " ", faint(name)),
      );
    const kernels = kernelsOf[n].map((k) => [
      " Runs as ",
      link("kernels", k, data.kernels[k].name),
      ".",
    ]);
    return [
      html("h2", {}, `${node.name} #${n}`),
      node.ops.length
        ? faint(work(node), ".", kernels)
        : faint("The host program runs this, so no kernel reaches across it."),
      part("What it stores, and why", node.stored, (all) => all.map(reason)),
      part("Reads from", node.inputs, nodeLinks),
      part("Is read by", readers[n], nodeLinks),
      part("Source lines", node.lines, sourceLines),
      part("Fused ops", node.ops, (ops) =>
        table(
          null,
          ops.map(([op, line]) => [code(op), place(line)]),
        ),
      ),
    ];
  },
};

// Kernels.

function drawSchedule([node, { axes, stages, epilogue, ...rest }], _, members) {
  const factors = (all) =>
    table(
      ["axis", ...Object.keys(all[0])],
      all.map((x, i) => [i, ...Object.values(x)].map(String)),
    );
  const settings = (record) => {
    const set = Object.entries(record).filter(
      ([, x]) => String(x) && x !== 0 && x !== false && x !== "none",
    );
    return html("p", {}, code(set.map(([name, x]) => `${name}=${JSON.stringify(x)}`).join("  ")));
  };
  const staging = (title, { copy, axes = copy, ...others }) =>
    part(title, axes, () => [factors(axes), settings(others)]);
  return [
    part(members.length > 1 ? ["Schedule of ", nodeLink(node)] : "Schedule", axes, () => [
      factors(axes),
      settings(rest),
    ]),
    stages.map((stage) => staging("A value in shared memory", stage)),
    staging("Epilogue", epilogue),
  ];
}

const kernels = {
  items: data.kernels,
  search: searchable,
  row: (kernel) => [code(kernel.name), faint(`${kernel.launches} × ${work(kernel)}`)],
  detail: (kernel) => [
    html("h2", {}, kernel.name),
    faint(`${count(kernel.grid, "block")} of ${count(kernel.threads, "thread")}; ${work(kernel)}.`),
    part("Runs these groups", kernel.nodes, nodeLinks),
    part("Source lines", kernel.lines, sourceLines),
    kernel.schedules.map(drawSchedule),
    html("h3", {}, "Generated code"),
    html("pre", {}, data.texts[kernel.source]),
  ],
};

// Memory.

const { buffers, arenas, totals } = data.memory;
const planned = sum(arenas.map(([, bytes]) => bytes));
const maker = ({ node }) =>
  node === null ? "a loop or a copy" : `${data.nodes[node].name} #${node}`;
buffers.sort((a, b) => b.bytes - a.bytes);

function drawPlan(chosen) {
  const [width, height, left] = [900, 440, 64];
  const starts = new Map();
  arenas.reduce((start, [arena, bytes]) => (starts.set(arena, start), start + bytes), 0);
  const times = [...new Set(buffers.flatMap(({ first, last }) => [first, last]))].sort(
    (a, b) => a - b,
  );
  const steps = new Map(times.map((time, i) => [time, i]));
  const [dx, dy] = [(width - left) / times.length, height / (planned || 1)];
  const box = (buffer, n) => {
    const [first, last] = [steps.get(buffer.first), steps.get(buffer.last) + 1];
    const y = height - (starts.get(buffer.arena) + buffer.offset + buffer.bytes) * dy;
    const shape = {
      x: left + first * dx,
      y,
      width: (last - first) * dx,
      height: buffer.bytes * dy,
    };
    const title = svg("title", {}, `${scaled(buffer.bytes, "B")} from ${maker(buffer)}`);
    return svg(
      "a",
      { href: `#memory/${n}` },
      svg("rect", { ...shape, class: n === chosen ? "chosen" : "" }, title),
    );
  };
  const label = (x, y, text) => svg("text", { x, y, "text-anchor": "end" }, text);
  return svg(
    "svg",
    { viewBox: `0 -8 ${width} ${height + 30}` },
    buffers.map(box),
    [0, 0.5, 1].map((share) =>
      label(left - 6, height * (1 - share) + 4, scaled(share * planned, "B")),
    ),
    label(width, height + 18, "order of launches →"),
  );
}

const memory = {
  items: buffers,
  search: maker,
  row: (buffer) => [code(maker(buffer)), faint(scaled(buffer.bytes, "B"))],
  overview() {
    const apart = scaled(sum(buffers.map(({ bytes }) => bytes)), "B");
    const rows = Object.entries(totals).map(([name, bytes]) => [name, scaled(bytes, "B")]);
    rows.push([
      "temporaries",
      `${scaled(planned, "B")} in ${count(arenas.length, "arena")}; ${apart} without reuse`,
    ]);
    return [html("h2", {}, "Memory plan"), table(null, rows)];
  },
  detail: (buffer, n) => [
    html(
      "p",
      {},
      `Chosen: ${scaled(buffer.bytes, "B")} at offset ${buffer.offset} of arena ${buffer.arena}, first filled by `,
      buffer.node === null ? maker(buffer) : nodeLink(buffer.node),
      ".",
    ),
    drawPlan(n),
  ],
};

// The frame.

const views = { graph, kernels, passes, memory };

function drawList(name) {
  const { items, row, search, backdrop } = views[name];
  const rows = items.map((item, n) =>
    html("a", { href: `#${name}/${n}`, style: `--depth: ${item.depth ?? 0}` }, row(item, n)),
  );
  const input = html("input", {
    type: "search",
    placeholder: "Find a name or a file:line; Enter goes to the next",
  });
  const matches = (n) => search(items[n]).toLowerCase().includes(input.value.toLowerCase());
  input.oninput = () =>
    rows.forEach((element, n) => element.classList.toggle("unmatched", !matches(n)));
  input.onkeydown = ({ key }) => {
    if (key !== "Enter") return;
    const [found, now] = [[...items.keys()].filter(matches), rows.findIndex((x) => x.ariaCurrent)];
    if (found.length) location.hash = `${name}/${found.find((n) => n > now) ?? found[0]}`;
  };
  find("aside").replaceChildren(
    search ? input : "",
    html("div", { class: "rows" }, backdrop?.(), rows),
  );
}

function show() {
  const [wanted, number] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(views, wanted) ? wanted : "graph";
  const { items, overview, detail } = views[name];
  const n = Object.hasOwn([...items], Number(number)) ? Number(number) : 0;
  if (find("main").className !== name) drawList(name);
  find("main").className = name;
  const row = document.querySelectorAll(".rows > a")[n];
  for (const element of document.querySelectorAll("[aria-current]")) element.ariaCurrent = null;
  for (const element of [row, find(`nav [href="#${name}/0"]`)])
    if (element) element.ariaCurrent = "true";
  row?.scrollIntoView({ block: "nearest" });
  const content = items.length ? detail(items[n], n) : html("p", {}, "There is nothing to list.");
  find("section").replaceChildren(html("div", {}, overview?.(), content));
  find("section").scrollTop = 0;
  document.body.dataset.shown = `${name}/${n}`;
}

fill(
  find("nav"),
  {},
  Object.keys(views).map((name) => link(name, 0, name[0].toUpperCase() + name.slice(1))),
);
const launches = count(sum(data.kernels.map((kernel) => kernel.launches)), "launch");
find("#summary").append(
  `${data.target}: ${launches} of ${count(data.kernels.length, "kernel")}, ${scaled(planned, "B")} of temporaries`,
);
addEventListener("hashchange", show);
show();
