"""The report's style sheet. It is a module, so that it loads from a zipped package like the rest."""

STYLE = """
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --line: #e1e4e9; --track: #eef0f4; --ink: #1b2029; --soft: #5b6472;
  --kept: #3b74d9; --added: #1f9e89; --packed: #bcd0f3; --dropped: #d9542b; --alert: #b03d17;
  --good: #17693c; --good-back: #e7f5ec; --warn: #7a4b00; --warn-back: #fff4dc; --warn-line: #e5a62e;
  --piece: #e6eefc; --other-piece: #d3e1f9; --unknown: #fbd9d0; --byte: #fdeab8;
  --mono: ui-monospace, "SF Mono", Menlo, Consolas, "Noto Sans Mono", "DejaVu Sans Mono", monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #111419; --card: #1a1e26; --line: #2d333e; --track: #252b35; --ink: #e5e8ee; --soft: #9ba5b5;
    --kept: #5f93ee; --added: #3cbfa9; --packed: #31466b; --dropped: #f07a52; --alert: #f79572;
    --good: #7ad7a0; --good-back: #16291f; --warn: #f5cd7c; --warn-back: #2e2512; --warn-line: #b98420;
    --piece: #222f47; --other-piece: #2b3d5e; --unknown: #66291c; --byte: #54420f;
  }
}
* { box-sizing: border-box; margin: 0; padding: 0; min-width: 0; }
body {
  background: var(--page); color: var(--ink); overflow-wrap: anywhere; -webkit-text-size-adjust: 100%;
  font: 14px/1.5 Inter, system-ui, -apple-system, "Segoe UI", Roboto, "Noto Sans", sans-serif;
}
main { max-width: 1120px; margin: auto; padding: 24px clamp(12px, 3vw, 32px) 40px; }
main > * + * { margin-top: 24px; }
main > .status, main > .tiles { margin-top: 14px; }
header { display: flex; flex-wrap: wrap; align-items: baseline; justify-content: space-between; gap: 0 16px; }
h1 { font-size: 26px; line-height: 1.25; letter-spacing: -.01em; }
h2 { font-size: 17px; }
h1, h2, h3, b { font-weight: 600; }
h3 { font-size: 14px; }
h3 small { margin-left: 8px; font-size: 13px; font-weight: 400; color: var(--soft); }
code, .origin, .literal { font: 12px/1.5 var(--mono); }
svg { display: block; width: 100%; }
.note, footer { color: var(--soft); font-size: 13px; }
.card { background: var(--card); border: 1px solid var(--line); border-radius: 10px; padding: 14px 16px; }
section > .card, section > .pair { margin-top: 10px; }
.pair, .tiles { display: grid; gap: 12px; }
.pair { grid-template-columns: repeat(auto-fit, minmax(min(100%, 400px), 1fr)); }
.tiles { grid-template-columns: repeat(auto-fit, minmax(min(100%, 165px), 1fr)); }
.tile h2 { font-size: 13px; color: var(--soft); }
.tile b { font-size: 24px; line-height: 1.3; }

.status { border-radius: 10px; padding: 10px 16px; }
.clear { background: var(--good-back); color: var(--good); }
.warnings { background: var(--warn-back); border: 1px solid var(--warn-line); }
.warnings h2 { font-size: 15px; color: var(--warn); }
.warnings li { margin: 4px 0 4px 18px; }

.kept { --colour: var(--kept); } .added { --colour: var(--added); }
.packed { --colour: var(--packed); } .dropped { --colour: var(--dropped); } .tail { --colour: var(--soft); }
rect { fill: var(--colour); }
.bar { height: 12px; border-radius: 3px; background: var(--track); }
section > .note { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 0 16px; }
.key { display: inline-block; }
.key + .key { margin-left: 14px; }
.key::before {
  content: ""; display: inline-block; width: 9px; height: 9px; margin-right: 5px; border-radius: 2px;
  background: var(--colour);
}
.funnel { padding-block: 4px; }
.node { display: grid; grid-template-columns: 110px 1fr; gap: 0 12px; padding: 6px 0; }
.node + .node { border-top: 1px solid var(--line); }
.node h3 { padding-top: 3px; color: var(--soft); }
.node h3 small { display: block; margin: 0; }
.step { display: grid; grid-template-columns: 1fr 38% 104px; gap: 0 14px; padding: 3px 0; }
.step > .bar { margin-top: 5px; }
.what code { color: var(--soft); }
.rows { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.changes, .reason { grid-column: 1 / -1; font-size: 13px; color: var(--soft); }
.changes { padding-left: 14px; }
.changes span + span::before { content: " · "; }
summary { cursor: pointer; width: fit-content; }
summary b, summary code, .over { color: var(--alert); }
.dropped-rows { margin: 4px 0 8px 4px; padding: 0 0 0 12px; border-left: 2px solid var(--dropped); }
.dropped-rows .example { padding: 6px 0; }
.dropped-rows .example:first-child { border: 0; }

figure { margin-top: 8px; }
figcaption { display: flex; flex-wrap: wrap; gap: 0 10px; font-size: 12px; color: var(--soft); }
figcaption bdi { margin-right: auto; color: var(--ink); font-weight: 500; }
.histogram { box-sizing: content-box; border-bottom: 1px solid var(--line); }
.histogram rect:hover { opacity: .7; }
.ticks { height: 20px; margin-bottom: 6px; overflow: visible; }
text { font-size: 11px; fill: var(--soft); }
line.cut { stroke: var(--dropped); stroke-width: 1.5; stroke-dasharray: 4 3; }
text.cut { fill: var(--alert); font-weight: 600; stroke: var(--card); stroke-width: 4; paint-order: stroke; }

.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 13px; }
th, td { padding: 3px 0 3px 10px; text-align: left; font-weight: 400; }
tr > :first-child { padding-left: 0; min-width: 5.5em; }
thead th { color: var(--soft); font-size: 12px; overflow-wrap: normal; vertical-align: bottom; }
tbody tr { border-top: 1px solid var(--line); }
.numbers tr > * + * { text-align: right; font-variant-numeric: tabular-nums; }
.numbers td { white-space: nowrap; }
.times td:first-of-type { width: 28%; }
.sources td:nth-of-type(5) { width: 22%; min-width: 48px; }
.times .bar, .fill .bar, .sources .bar { height: 8px; }
.types code { color: var(--soft); }
.fill { display: flex; align-items: center; justify-content: end; gap: 6px; }
.fill .bar { width: 64px; }
.fill span { min-width: 3.4em; }

.samples { padding-bottom: 4px; }
.samples > h3, .samples > .note { margin-bottom: 8px; }
.example { padding: 10px 0 12px; border-top: 1px solid var(--line); overflow: hidden; }
.from { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 14px; font-size: 12px; }
.from, .values dt, .blank { color: var(--soft); }
.values > div { display: grid; grid-template-columns: 110px 1fr; gap: 0 12px; margin-top: 6px; }
.values dt { font-size: 12px; padding-top: 2px; }
.values dt small { display: block; font-size: 11px; }
.text, .literal { white-space: pre-wrap; color: var(--ink); }
.text { font-size: 14px; line-height: 1.6; }
.literal { padding-top: 2px; }
.blank { font-style: italic; }
mark { background: var(--good-back); color: var(--good); box-shadow: 0 1px var(--good); }
.pieces { display: flex; flex-wrap: wrap; gap: 3px 2px; margin-top: 3px; font-size: 12px; }
.pieces span { padding: 0 3px; border-radius: 3px; background: var(--piece); white-space: pre-wrap; }
.pieces span:where(:nth-child(even)) { background: var(--other-piece); }
.pieces i { font-style: normal; opacity: .35; }
.pieces .special { background: var(--track); color: var(--soft); }
.pieces .unknown { background: var(--unknown); }
.pieces .byte { background: var(--byte); }

@media (max-width: 700px) {
  .card { padding-inline: 12px; }
  .node, .values > div { grid-template-columns: 1fr; }
  .node h3 small, .values dt small { display: inline; margin-left: 8px; }
  .step { grid-template-columns: 1fr auto; grid-auto-flow: dense; padding: 5px 0; }
  .step > .bar { grid-column: 1 / -1; height: 8px; margin: 3px 0; }
  .fill .bar, .sources tr > :nth-child(n+6) { display: none; }
}
@media print { .card { break-inside: avoid; } }
"""
