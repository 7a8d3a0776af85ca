# shellcheck shell=bash
# Part of ./run: configures and builds, and is silent when there is nothing to do.

: "${root:?}" "${tools:?}"
cmake_setting=""

fail_with_log() {
  tail -n 40 "$2" >&2
  fail "$1 failed; the whole log is $2"
}

# Ninja itself reruns CMake when a CMakeLists.txt changes, but does not watch the presets, the paths or the packages.
configure() {
  local preset=$1 folder=$2 wanted packages
  local stamp=$folder/run.configured package_list=$folder/run.packages log=$folder/configure.log
  packages=$(ls "$CONDA_PREFIX/conda-meta")
  wanted=$(cat "$root/CMakePresets.json" - <<<"$root $CONDA_PREFIX $packages" | hash_of)
  if [[ -f $folder/build.ninja && -f $stamp && $(<"$stamp") == "$wanted" ]]; then return; fi

  say "configuring ${folder#"$root"/}"
  mkdir -p "$folder"
  rm -f "$stamp"
  # The second try forgets a cache that a moved checkout or a failed run left.
  (cd "$root" && { cmake --preset "$preset" || cmake --preset "$preset" --fresh; }) </dev/null >"$log" 2>&1 9>&- ||
    fail_with_log configuring "$log"
  # A replaced package brings headers with old dates, so Ninja would keep objects made from its predecessor.
  if [[ -f $package_list ]] && grep -qvxFf <(echo "$packages") "$package_list"; then
    cmake --build "$folder" --target clean </dev/null >>"$log" 2>&1 || fail_with_log cleaning "$log"
  fi
  echo "$packages" >"$package_list"
  echo "$wanted" >"$stamp"
}

# Passes on Ninja's count of finished steps: in one line that is redrawn on a terminal, else in a line a step.
show_progress() {
  local line drawn=""
  while IFS= read -r line; do
    if [[ $line != \[[1-9]*/*\]\ * ]]; then continue; fi
    if [[ -t 2 ]]; then
      printf '\r\e[Krun: %.70s' "$line" >&2
      drawn=yes
    else
      say "$line"
    fi
  done
  if [[ $drawn ]]; then printf '\r\e[K' >&2; fi
}

build_targets() {
  local preset=$1 folder=$2 log=$2/build.log
  configure "$preset" "$folder"
  if [[ $cmake_setting ]] && ! grep -qxF "$cmake_setting" "$folder/CMakeCache.txt"; then
    cmake -S "$root" -B "$folder" "-D$cmake_setting" </dev/null >"$log" 2>&1 9>&- || fail_with_log configuring "$log"
  fi
  NINJA_STATUS='[%f/%t] ' cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target "${@:3}" </dev/null 2>&1 9>&- | tee "$log" | show_progress || fail_with_log building "$log"
}

# Builds the targets that follow PRESET, and exports OMMAT_BUILD_DIR.
build() {
  export OMMAT_BUILD_DIR=$root/build
  [[ $1 == release ]] || OMMAT_BUILD_DIR+=-$1
  with_lock "$tools/lock" build_targets "$1" "$OMMAT_BUILD_DIR" "${@:2}"
}

# The same, after giving the build one more SETTING, in the form NAME:TYPE=VALUE.
build_with() { cmake_setting=$1 build "${@:2}"; }

is_first_use_of_default_model() {
  local word
  [[ ! -e $root/build/ommat && ${1:-} =~ ^(generate|serve|label|eval)$ ]] || return 1
  for word; do [[ ! $word =~ ^(-h|--help|--model|--upstream|--ray)(=|$) ]] || return 1; done
}

# ommat resumes whatever is left of the download, and reports any failure itself.
build_while_downloading() {
  build release ommat-prefetch
  say "downloading the model meanwhile"
  "$OMMAT_BUILD_DIR/ommat-prefetch" </dev/null >/dev/null 2>&1 &
  trap stop_jobs EXIT
  build release ommat
  stop_jobs
}

stop_jobs() {
  local job
  for job in $(jobs -pr); do kill "$job" 2>/dev/null || true; done
  wait
}
