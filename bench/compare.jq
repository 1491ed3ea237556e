# Makes a table of median times and their ratios from Google Benchmark's JSON, of several rounds.
def median: sort | .[length / 2 | floor];
def medians: [.[].benchmarks[]] | group_by(.name)
  | map({key: .[0].name, value: {order: .[0].family_index, ns: map(.real_time) | median}})
  | from_entries;
def rounded: pow(10; 2 - (log10 | floor)) as $scale | . * $scale | round / $scale;
def time: if . < 1e3 then "\(rounded) ns" elif . < 1e6 then "\(. / 1e3 | rounded) us"
  else "\(. / 1e6 | rounded) ms" end;

($other | medians) as $peer
| [$nd | medians | to_entries | sort_by(.value.order)[]
   | (.key | capture("(?<name>.*)/threads:(?<threads>[0-9]+)"))
     + {nd: .value.ns, peer: $peer[.key].ns, ratio: ($peer[.key].ns / .value.ns)}]
| "| Case | Threads | nd | \($name) | Ratio |", "|---|---|---|---|---|",
  (.[] | "| \(.name) | \(.threads) | \(.nd | time) | \(.peer | time) | \(.ratio | rounded) |"),
  (map(select(.name | startswith("op/"))) | group_by(.threads)[]
   | "| geometric mean of op/ | \(.[0].threads) | | | \(map(.ratio | log) | add / length | exp | rounded) |")
