# The ops, models and learning suites of scripts/bench, whose results make one table. In each round
# nd, nd without workspaces and the peer take turns, so that a noisy minute hits them all.
# It reads the settings of scripts/bench: bin, filter, peers, results, rounds and tcmalloc.
# shellcheck shell=bash disable=SC2154

large_model_flops=100000000 # from here on a model gets a share of the FMA peak, and no percentile
tail_samples=3000           # of a small model in each round

# Runs a program, and keeps its lines of JSON with the given fields added. bench/results.py has them.
#   record FIELDS COMMAND...
record() {
  "${@:2}" | jq -c ". + {$1}" >>"$results.new"
}

# libtorch's usual build has MKL, which is slow on AMD's CPUs. This is the same version on OpenBLAS.
install_second_libtorch() {
  local version
  version=$(jq -r .version "$peers_folder"/conda-meta/libtorch-*.json)
  conda_environment "$peers_folder-openblas" python=3.12 numpy "pytorch=$version=cpu_generic*" \
    'libopenblas=*=openmp*'
}

# nd's workspaces keep their memory and ask for huge pages, so libtorch also gets runs with both.
measure_ops() {
  local threads=$1 libraries peer='side: "peer", engine: "libtorch"'
  record 'side: "nd"' "$bin/nd_bench_ops" "$threads" "$filter"
  if [[ -n $peers ]]; then
    record "$peer" "$bin/nd_bench_ops_torch" "$threads" "$filter"
    for libraries in "$peers_folder" "$peers_folder-openblas"; do
      record "$peer, setup: \"${libraries##*/}, tcmalloc, huge pages\"" env LD_PRELOAD="$tcmalloc" \
        THP_MEM_ALLOC_ENABLE=1 LD_LIBRARY_PATH="$libraries/lib" \
        "$bin/nd_bench_ops_torch" "$threads" "$filter"
    done
  fi
  record 'side: "heap"' "$bin/nd_bench_ops" "$threads" "$filter" heap
  [[ -z $peers ]] || measure_python_steps "$threads"
}

# The training steps again, beside PyTorch's in Python.
measure_python_steps() {
  local threads=$1 network libraries peer='side: "peer", engine: "PyTorch"' wanted=''
  for network in mlp cnn; do
    [[ training/${network}_python =~ $filter ]] || continue
    wanted+="${wanted:+|}$network"
    record 'side: "nd", name: (.name + "_python")' "$bin/nd_bench_ops" "$threads" "training/$network"
  done
  [[ -n $wanted ]] || return 0
  for libraries in "$peers_folder" "$peers_folder-openblas"; do
    record "$peer, setup: (.setup + \", ${libraries##*/}\")" env LD_PRELOAD="$tcmalloc" \
      THP_MEM_ALLOC_ENABLE=1 "$libraries/bin/python" bench/steps_torch.py "$threads" "$wanted"
  done
}

# The C library's allocator gives more memory back, and tcmalloc is faster.
measure_python_learning() {
  local libraries run=(bench/learning_torch.py "$@") peer='side: "peer", engine: "PyTorch"'
  record "$peer" "$peers_folder/bin/python" "${run[@]}"
  for libraries in "$peers_folder" "$peers_folder-openblas"; do
    record "$peer, setup: \"${libraries##*/}, tcmalloc, huge pages\"" env LD_PRELOAD="$tcmalloc" \
      THP_MEM_ALLOC_ENABLE=1 "$libraries/bin/python" "${run[@]}"
  done
}

# The peer's case CASE+VARIANT stands beside nd's CASE.
measure_learning() {
  local threads=$1 name names ours theirs=''
  ours=$("$bin/nd_bench_learning")
  [[ -z $peers ]] || theirs=$("$peers_folder/bin/python" bench/learning_torch.py)
  mapfile -t names < <(printf '%s\n' "$ours" "$theirs" | sort -uV)
  for name in "${names[@]}"; do
    [[ -n $name && $name =~ $filter ]] || continue
    record "side: \"nd\", name: \"$name\"" "$bin/nd_bench_learning" "${name%+*}" "$threads"
    if grep -qxF "$name" <<<"$theirs"; then
      measure_python_learning "$name" "$threads"
    fi
  done
}

# Prints one case of the allocation suite as a result.
time_allocator() {
  "$bin/nd_bench_allocation" --benchmark_filter="^$1/threads:1$" --benchmark_format=json \
    --benchmark_min_time=0.1 |
    jq '.benchmarks[] | {name: "allocation/bytes", threads: 1, samples: [[.pair * 1e9, 1]]}'
}

measure_allocators() {
  [[ allocation/bytes =~ $filter ]] || return 0
  record 'side: "nd"' time_allocator resource_bump
  [[ -z $peers ]] || record 'side: "peer", engine: "tcmalloc"' time_allocator tcmalloc
}

# ONNX Runtime's arena keeps its memory already. A large model also gets a run with huge pages.
#   measure_model THREADS INPUTS FLOPS
measure_model() {
  local run=("$2" "$1") samples=$tail_samples few=5 work='' peer='side: "peer", engine: "ONNX Runtime"'
  (($3 < large_model_flops)) || samples=$few work=", flops: $3"
  record 'side: "nd"'"$work" "$bin/nd_bench_models" "${run[@]}" "$samples"
  if [[ -n $peers ]]; then
    record "$peer$work" "$bin/nd_bench_models_ort" "${run[@]}" "$samples"
    [[ -z $work ]] || record "$peer$work"', setup: "huge pages"' \
      env GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$bin/nd_bench_models_ort" "${run[@]}" "$samples"
  fi
  record 'side: "heap"'"$work" "$bin/nd_bench_models" "${run[@]}" "$few" heap
  if [[ $1 == 1 && $2 == */lstm.npz ]]; then
    record 'side: "nd", name: "realtime/lstm"' "$bin/nd_bench_models" "${run[@]}" "$samples" realtime
    [[ -z $peers ]] ||
      record "$peer"', name: "realtime/lstm"' "$bin/nd_bench_models_ort" "${run[@]}" "$samples"
  fi
}

# Prints the FLOPs and the inputs of each model that the filter matches.
list_models() {
  local name model
  "$peers_folder/bin/python" bench/count_flops.py "$models_folder" |
    while read -r name model; do
      [[ ! $name =~ $filter ]] || echo "$model"
    done
}

# Measures the named suites, keeps their results and prints the table.
measure_ratios() {
  local round threads model models=() listed
  if [[ " $* " == *" models "* ]]; then
    listed=$(list_models)
    [[ -z $listed ]] || mapfile -t models <<<"$listed"
  fi
  [[ -z $peers || ! $* =~ ops|learning ]] || install_second_libtorch
  mkdir -p "$(dirname "$results")"
  : >"$results.new"
  for ((round = 1; round <= rounds; round++)); do
    say "Round $round of $rounds"
    [[ " $* " != *" ops "* ]] || measure_allocators
    for threads in 1 2; do
      record 'side: "machine"' "$bin/nd_bench_peaks" "$threads"
      [[ " $* " != *" ops "* ]] || measure_ops "$threads"
      [[ " $* " != *" learning "* ]] || measure_learning "$threads"
      for model in "${models[@]}"; do
        measure_model "$threads" "${model#* }" "${model%% *}"
      done
    done
  done
  python3 bench/table.py "$results.new"
  mv "$results.new" "$results"
  say "The results are in $results, for bench/table.py, headlines.py and chart.py"
}
