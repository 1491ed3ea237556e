#!/usr/bin/env bash
# The entry point of the archive that scripts/gpu-bundle makes.
usage="usage: run [tests] [sanitizer] [benchmarks] [OPTION]...
  Runs the named parts, or all three, each for 10 minutes at most. It goes on past a failure.
  The benchmarks need a python3 with PyTorch, timm and onnx.
  --report FOLDER  gets report.md, details.log and results.jsonl; ./nd-gpu-report by default
  --filter REGEX   times only the cases whose names match
  --rounds COUNT   of the benchmarks; 3 by default"
set -uo pipefail
here=$(realpath "$(dirname "$0")")

parts=() report=nd-gpu-report filter=. rounds=3
while (($# > 0)); do
  case $1:${2:+value} in
    tests:* | sanitizer:* | benchmarks:*) parts+=("$1") ;;
    --report:value) report=$2 && shift ;;
    --filter:value) filter=$2 && shift ;;
    --rounds:value) rounds=$2 && shift ;;
    *) echo "$usage" >&2 && exit 2 ;;
  esac
  shift
done
((${#parts[@]} > 0)) || parts=(tests sanitizer benchmarks)
mkdir -p "$report" && : >"$report/report.md" && : >"$report/details.log" || exit 2

# If PyTorch came with CUDA's libraries, nd uses the same.
of_pytorch=$(python3 -c 'import glob, nvidia
print(*(lib for root in nvidia.__path__ for lib in glob.glob(root + "/*/lib")), sep=":")' 2>/dev/null)
with_nd=(env "LD_LIBRARY_PATH=$here/lib${of_pytorch:+:$of_pytorch}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  ND_TEST_ON_GPU=1 ND_NO_SKIPS=1 "ND_ONNX_TEST_DATA=$here/onnx")
failures=0

write() { tee -a "$report/report.md"; }

# Runs a command for what is left of the part's time, and reports how it ended.
#   attempt TITLE OUTPUT_FILE COMMAND...
attempt() {
  local start=$SECONDS outcome=passed
  printf '\n#### %s\n' "$1" >>"$report/details.log"
  timeout --kill-after=10 $((deadline > start ? deadline - start : 1)) "${@:3}" </dev/null \
    >>"$2" 2>>"$report/details.log" || outcome="**failed** with status $?"
  [[ $outcome == passed ]] || failures=$((failures + 1))
  echo "- $1: $outcome, in $((SECONDS - start)) s" | write
}

tests() {
  local line
  while read -r -a line; do
    attempt "${line[0]}" "$report/details.log" "${with_nd[@]}" "$here/bin/${line[1]}" "${line[@]:2}"
  done <"$here/tests"
}

# Tests that ask for too much memory on purpose make failed calls, which are no fault.
sanitizer() {
  if ! command -v compute-sanitizer >/dev/null; then
    echo "There is no compute-sanitizer here." | write
    return
  fi
  local tool tests
  for tool in memcheck racecheck synccheck; do
    [[ $tool == memcheck ]] && tests='*-Simulated.*:*Fork*:*Spoils*' || tests='Kernels.*'
    attempt "$tool" "$report/details.log" "${with_nd[@]}" compute-sanitizer --tool "$tool" \
      --error-exitcode 1 --report-api-errors no "$here/bin/nd_test_device" --gtest_brief=1 \
      --gtest_filter="$tests"
  done
}

benchmarks() {
  local round models results=$report/results.jsonl
  models=$(mktemp -d)
  attempt "exporting the models" /dev/null python3 -W ignore "$here/bench/gpu_torch.py" export "$models"
  for ((round = 1; round <= rounds; round++)); do
    attempt "nd, round $round" "$models.nd" "${with_nd[@]}" "$here/bin/nd_bench_gpu" "$models" "$filter"
    attempt "PyTorch, round $round" "$models.peer" python3 "$here/bench/gpu_torch.py" time "$filter"
  done
  sed 's/^{/{"side": "nd", /' "$models.nd" >"$results"
  sed 's/^{/{"side": "peer", "engine": "PyTorch", /' "$models.peer" >>"$results"
  rm -r "$models" "$models".{nd,peer}
  { echo && python3 "$here/bench/table.py" "$results"; } | write
}

{ echo '```' && "${with_nd[@]}" "$here/bin/nd" info && echo '```'; } 2>&1 | write
for part in "${parts[@]}"; do
  printf '\n## %s\n\n' "${part^}" | write
  deadline=$((SECONDS + 600))
  case $part in
    tests) tests ;;
    sanitizer) sanitizer ;;
    benchmarks) benchmarks ;;
  esac
done
printf '\n%d failed. %s has the details.\n' "$failures" "$report/details.log" | write
((failures == 0))
