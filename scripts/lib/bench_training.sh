# The training suite of scripts/bench. Each function takes the path of the nd command.
# shellcheck shell=bash

median() { jq -s 'map(.step_us) | sort | .[length / 2 | floor]' "$1"; }

# One rank and two take turns. Each rank has one thread, and a batch of 64.
compare_ranks() {
  local round results train=("$1" train --model cnn --threads 1 --steps 60 --json)
  results=$(mktemp -d)
  for ((round = 1; round <= 5; round++)); do
    "${train[@]}" >>"$results/one"
    mpirun --allow-run-as-root -n 2 "${train[@]}" >>"$results/two"
  done
  jq -nr --argjson one "$(median "$results/one")" --argjson two "$(median "$results/two")" \
    '"A CNN step takes \($one | round) us on one rank and \($two | round) us on two, "
     + "which learn from \(200 * $one / $two | round / 100) times the examples a second"'
  rm -r "$results"
}

# Prints the resident memory after each twentieth epoch of a run that prefetches and writes files.
watch_memory() {
  local folder line epochs=0
  folder=$(mktemp -d)
  exec 3< <(exec "$1" train --steps 100000 --workers 1 --threads 1 --out "$folder" 2>&1 >/dev/null)
  while read -r line <&3; do
    if ((++epochs % 20 == 5)); then
      echo "${line%%/*}: $(grep VmRSS "/proc/$!/status" | tr -s ' \t' ' ')"
    fi
  done
  wait $!
  rm -r "$folder"
}
