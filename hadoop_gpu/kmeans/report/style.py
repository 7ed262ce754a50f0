"""The page's style sheet."""

# Each is mid-toned, so as to show on both backgrounds.
COLOURS = [
    "#3b7dd8", "#ee8a2b", "#2fa87a", "#dc5462", "#9467d6", "#2ab3cf",
    "#d2b021", "#e57fc0", "#a3734f", "#86b83c", "#7b8ba3", "#b8449b",
]  # fmt: skip

STYLE = """
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1b2029; --soft: #5d6675;
  --rule: #e4e7ec; --base: #b4bbc7; --accent: #2f6fcb; --warning: #b4470b;
  --t0: #c5daf6; --t1: #e9f1fc; --t3: #fdf1e4; --t4: #f9d8b4 }
@media (prefers-color-scheme: dark) {
  :root { --page: #101318; --card: #191d24; --ink: #e7eaf0; --soft: #9aa3b2;
    --rule: #2a303a; --base: #4d5665; --accent: #6ba4f2; --warning: #f5a25d;
    --t0: #244169; --t1: #1d2a3d; --t3: #322920; --t4: #5c3e1f }
}
* { box-sizing: border-box }
body { margin: 0; background: var(--page); color: var(--ink);
  font: 15px/1.5 Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif }
main { max-width: 1080px; margin: auto; padding: 40px 24px }
h1 { margin: 0 0 6px; font-size: 28px; line-height: 1.2; font-weight: 650; letter-spacing: -.02em }
h2 { margin: 0; font-size: 17px; font-weight: 600 }
p { margin: 2px 0 0; color: var(--soft); font-size: 14px; overflow-wrap: anywhere }
strong, header code { color: var(--ink) }
strong { font-weight: 600 }
code { font: 13px ui-monospace, Menlo, Consolas, monospace }
small, .share { color: var(--soft) }
.warning { color: var(--warning) }
:focus-visible, input:focus-visible + label { outline: 2px solid var(--accent); outline-offset: 2px }

.facts { display: flex; flex-wrap: wrap; gap: 12px 44px; margin: 24px 0 }
dt { color: var(--soft); font-size: 13px }
dd { margin: 0; font-size: 22px; line-height: 1.3; font-weight: 600; letter-spacing: -.01em }
.card { min-width: 0; margin-top: 16px; padding: 20px 24px; background: var(--card);
  border: 1px solid var(--rule); border-radius: 10px; break-inside: avoid }
.pair { display: grid; grid-template-columns: 1fr 1fr; column-gap: 16px }
.pair .card { display: grid; grid-template-rows: subgrid; grid-row: span 4; align-content: start }

.tabs { position: relative; display: flex; flex-wrap: wrap; align-items: center; gap: 6px; margin-top: 32px }
.tabs > span { margin-right: 4px; font-weight: 600 }
.tabs > input { position: absolute; top: 0; opacity: 0; pointer-events: none }
.tabs > label { min-width: 42px; padding: 6px 10px; text-align: center; cursor: pointer;
  background: var(--card); border: 1px solid var(--rule); border-radius: 8px }
.tabs > label:hover { border-color: var(--accent) }
.tabs > :checked + label { background: var(--accent); border-color: var(--accent); color: var(--card) }
.panel { display: none; order: 1; width: 100% }
:checked + label + .panel { display: block }
.panel .facts { margin: 12px 0 0 }

figure { margin: 16px 0 0; min-width: 0 }
figure + p { margin-top: 12px }
.x-title, .y-title { color: var(--soft); font-size: 12px; font-weight: 600; overflow-wrap: anywhere }
.x-title { margin-left: 56px; text-align: center }
.plot { height: 190px; margin: 12px 8px 26px 56px }
.elbow .plot { height: 240px }
.tall .plot { height: clamp(280px, 48vw, 500px) }
.plot > svg { display: block; width: 100%; height: 100% }
svg { overflow: visible }
text { fill: var(--soft); font-size: 11.5px; text-anchor: middle }
text.y { text-anchor: end }
text.label { fill: var(--ink); font-size: 12px; font-weight: 650;
  stroke: var(--card); stroke-width: 3px; stroke-linejoin: round; paint-order: stroke }
line { stroke: var(--rule); shape-rendering: crispEdges }
line.base { stroke: var(--base) }
path { fill: none; stroke: var(--c, var(--accent)); stroke-width: 2px; stroke-linecap: round;
  stroke-linejoin: round; vector-effect: non-scaling-stroke }
rect { fill: var(--c, var(--accent)) }
.area { fill: var(--accent); opacity: .16; stroke: none }
.point { stroke-width: 7px }
.chosen { stroke-width: 11px; stroke: var(--ink) }
.sample { stroke-width: 4px; opacity: .8 }
.sparse .sample { stroke-width: 6.5px }
.ring { stroke: var(--ink); stroke-width: 11px }
.centre { stroke: var(--card); stroke-width: 6px }
.crowded .sample { opacity: .6 }
.crowded .ring { stroke-width: 7px }
.crowded .centre { stroke-width: 4px }

.scroll { margin-top: 14px; overflow-x: auto }
table { width: 100%; border-spacing: 0; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 5px 7px; text-align: right; white-space: nowrap; font-weight: 400 }
th:first-child { padding-left: 0; text-align: left }
.scroll th, .scroll td { border-bottom: 1px solid var(--rule) }
.scroll th:first-child { position: sticky; left: 0; background: var(--card) }
thead th { color: var(--soft); font-weight: 600; vertical-align: bottom; white-space: normal; line-height: 1.25 }
i { display: inline-block; width: 10px; height: 10px; margin-right: 8px; border-radius: 50%; background: var(--c) }
.t0 { background: var(--t0) } .t1 { background: var(--t1) }
.t3 { background: var(--t3) } .t4 { background: var(--t4) }
p > span { padding: 0 4px; border-radius: 3px; color: var(--ink) }
.timings table { margin-top: 12px }
.timings th { width: 24%; white-space: normal; overflow-wrap: anywhere }
.timings td:last-child { padding-right: 0 }
.bar { width: 64% }
.bar svg { display: block; width: 100%; height: 12px }

@media (max-width: 720px) {
  main { padding: 24px 12px }
  .card { padding: 16px 14px }
  .pair { grid-template-columns: 1fr }
  .facts { gap: 10px 28px }
  dd { font-size: 19px }
  .plot, .x-title { margin-left: 46px }
  text { font-size: 10.5px }
  .sample { stroke-width: 2.6px }
  .sparse .sample { stroke-width: 4.5px }
  .ring { stroke-width: 8px }
  .centre { stroke-width: 4px }
  .busy .label { display: none }
  .crowded .ring { stroke-width: 4.5px }
  .crowded .centre { stroke-width: 2.5px }
  .timings th { width: 42% }
  .timings td { padding-inline: 5px }
  .bar { width: 36% }
}
@media print { * { print-color-adjust: exact } }
""" + "".join(f".c{index} {{ --c: {colour} }}\n" for index, colour in enumerate(COLOURS))
