# shellcheck shell=bash
# Part of ./run: makes conda environments, keeps them in step with their files, and enters them.

: "${root:?}" "${tools:?}" "${cache:?}"

micromamba_release=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0
# The package manager may live in the active conda environment, which enter_environment takes off the PATH.
callers_path=$PATH
machine=$(uname -m)
conda_platform=linux-${machine/x86_64/64}

hash_of() {
  local line
  line=$(sha256sum)
  echo "${line%% *}"
}

download() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --retry 3 --connect-timeout 15 --speed-limit 1 --speed-time 60 \
      --output "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --no-verbose --tries 3 --timeout 60 --output-document "$2" "$1"
  else
    fail "found none of micromamba, mamba and conda, nor curl or wget to fetch micromamba; install one of them"
  fi
}

fetch_micromamba() {
  local url=${OMMAT_MICROMAMBA_URL:-$micromamba_release/micromamba-$conda_platform} part=$tools/micromamba.$$ wanted=""
  say "fetching micromamba"
  mkdir -p "$tools"
  if ! download "$url.sha256" "$part.sha256" || ! download "$url" "$part"; then
    rm -f "$part" "$part.sha256"
    fail "cannot fetch micromamba; check the network, set OMMAT_MICROMAMBA_URL to a mirror, or install conda"
  fi
  read -r wanted _ <"$part.sha256" || true
  rm "$part.sha256"
  if [[ $(hash_of <"$part") != "$wanted" ]]; then
    rm "$part"
    fail "the fetched micromamba does not match its checksum and was discarded; try again, and check any proxy"
  fi
  chmod +x "$part"
  mv "$part" "$tools/micromamba"
}

# Sets `manager` to the path of a package manager.
find_manager() {
  local name
  # `conda init` and its kin often leave only a shell function, and one of these variables.
  for name in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    if manager=$(PATH=$callers_path type -P "$name"); then return; fi
  done
  manager=$tools/micromamba
  [[ -x $manager ]] || fetch_micromamba
  export MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba}
}

# The environments' files name their compilers as on x86-64.
for_this_platform() { sed "s/_linux-64/_$conda_platform/" "$1"; }

# ACTION is create or update. An update removes nothing, so packages from other files stay.
call_manager() {
  local action=$1 prefix=$2 file=$3 words
  if [[ $conda_platform != linux-64 ]]; then
    file=$tools/$conda_platform-$(hash_of <<<"$prefix $3" | cut -c -16).yml
    mkdir -p "$tools"
    for_this_platform "$3" >"$file"
  fi
  case ${manager##*/}:$action in
    micromamba:create) words=(create --yes) ;;
    micromamba:update) words=(install --yes) ;;
    *) words=(env "$action") ;;
  esac
  # Its progress is worth seeing, but not on standard output, and it must not eat a picture piped to ommat.
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true PATH=$callers_path \
    "$manager" "${words[@]}" --prefix "$prefix" --file "$file" </dev/null >&2 9>&- ||
    fail "${manager##*/} could not $action $prefix from $3; fix the cause above and run this again"
}

# Pins the versions and builds of environment.yml, which the solver would forget when it adds FILE's packages to PREFIX.
pin_versions() {
  [[ $2 == "$root/environment.yml" || -f $1/.ommat/environment.yml.sha256 ]] || return 0
  for_this_platform "$root/environment.yml" | sed -nE 's/^  - ([a-z][^ #]*[=<>][^ #]*).*/\1/p' >"$1/conda-meta/pinned"
}

# Does nothing if STAMP holds HASH: another ./run may have done the work while this one waited.
install_packages() {
  local prefix=$1 file=$2 state=$3 stamp=$4 hash=$5 manager
  local creating=$state/env.creating made_at=$prefix/.ommat/prefix
  if is_current "$prefix" "$stamp" "$hash"; then return; fi
  [[ $(uname -s) == Linux && $machine =~ ^(x86_64|aarch64)$ ]] ||
    fail "the environment is for Linux on x86-64 or aarch64, and this is $(uname -s) on $machine"
  [[ $prefix != *[[:space:]]* ]] ||
    fail "conda packages break in '$prefix'; set XDG_CACHE_HOME to a folder without spaces in its path"
  find_manager

  # Packages hold their own absolute path, so a moved environment is as useless as a half-made one.
  if [[ -f $creating && $(<"$creating") == "$prefix" ]] || [[ -f $made_at && $(<"$made_at") != "$prefix" ]]; then
    echo "$prefix" >"$creating"
    rm -rf "$prefix"
  fi
  if [[ -d $prefix/conda-meta ]]; then
    say "updating $prefix from ${file#"$root"/}"
    rm -f "$stamp"
    pin_versions "$prefix" "$file"
    call_manager update "$prefix" "$file"
  else
    [[ ! -e $prefix ]] || rmdir "$prefix" 2>/dev/null || fail "$prefix is not a conda environment; move it away"
    say "making $prefix from ${file#"$root"/}; this takes a few minutes, once"
    echo "$prefix" >"$creating"
    call_manager create "$prefix" "$file"
  fi
  mkdir -p "$prefix/.ommat"
  echo "$prefix" >"$made_at"
  rm -f "$creating"
  echo "$hash $prefix" >"$stamp"
}

is_current() { [[ -f $2 && $(<"$2") == "$3 $1" ]]; }

# Gives the environment PREFIX the packages of FILE. The folder STATE holds the lock and the mark of unfinished work.
ensure_environment() {
  local prefix=$1 file=$2 state=$3 hash name=${2#"$root"/}
  local stamp=$prefix/.ommat/${name//\//_}.sha256
  hash=$(hash_of <"$file")
  is_current "$prefix" "$stamp" "$hash" ||
    with_lock "$state/lock" install_packages "$prefix" "$file" "$state" "$stamp" "$hash"
}

# Flags and search paths meant for other compilers would mix their libraries into this build.
leave_callers_toolchain() {
  if [[ -d ${CONDA_PREFIX:-}/conda-meta && $CONDA_PREFIX != /usr ]]; then
    PATH=:$PATH:
    PATH=${PATH//":$CONDA_PREFIX/bin:"/:}
    PATH=${PATH:1:-1}
  fi
  unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH
  unset AR AS CPP LD NM RANLIB STRIP GCC_EXEC_PREFIX COMPILER_PATH CONDA_BUILD_SYSROOT CONDA_DEFAULT_ENV PYTHONHOME
  unset CMAKE_ARGS CMAKE_PREFIX_PATH CMAKE_INCLUDE_PATH CMAKE_LIBRARY_PATH CMAKE_TOOLCHAIN_FILE
  unset LD_RUN_PATH PKG_CONFIG PKG_CONFIG_LIBDIR PKG_CONFIG_SYSROOT_DIR
  unset RUSTC RUSTFLAGS CARGO_BUILD_TARGET CARGO_BUILD_RUSTFLAGS CARGO_ENCODED_RUSTFLAGS CARGO_TARGET_DIR
}

# Not conda's activation, which is slow and adds optimisation flags of its own.
enter_environment() {
  local prefix=$root/.env
  # Conda packages break in a path with spaces, so such a checkout keeps only a link to its environment.
  if [[ $root == *[[:space:]]* && $cache != *[[:space:]]* && ! -e $prefix && ! -L $prefix ]]; then
    ln -sfn "$cache/environments/$(hash_of <<<"$root" | cut -c -16)" "$prefix"
  fi
  prefix=$(readlink -m "$prefix")
  leave_callers_toolchain
  ensure_environment "$prefix" "$root/environment.yml" "$tools"
  export CONDA_PREFIX=$prefix PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig PYTHONNOUSERSITE=1
  export PYTHONPATH=$root/build/python${PYTHONPATH:+:$PYTHONPATH}
  export CC=$machine-conda-linux-gnu-gcc CXX=$machine-conda-linux-gnu-g++
  export "CARGO_TARGET_${machine^^}_UNKNOWN_LINUX_GNU_LINKER=$prefix/bin/$CC"
}

# The peers' environment is large and the same for every checkout, so it lives in the user's cache.
exec_with_peers() {
  OMMAT_PEERS=$(readlink -m "$cache/peers")
  export OMMAT_PEERS
  ensure_environment "$OMMAT_PEERS/env" "$root/benchmarks/environment.yml" "$OMMAT_PEERS"
  exec "$OMMAT_PEERS/env/bin/python" "$@"
}

# Gives the cache's environment NAME the packages of each FILE in turn, and exports its folder as OMMAT_NAME.
ensure_cached() {
  local home file
  home=$(readlink -m "$cache/$1")
  for file in "${@:2}"; do ensure_environment "$home/env" "$root/$file" "$home"; done
  export "OMMAT_${1^^}=$home/env"
}

# The module loads its libraries from .env, and PyTorch and pyarrow load theirs from here, so the versions must agree.
ensure_extras() { ensure_cached extras environment.yml tests/environment.yml tests/extras.yml; }

ensure_linters() { ensure_cached linters .ci/environment.yml; }

ensure_lerobot() { ensure_cached lerobot benchmarks/lerobot.yml; }

# These three follow enter_environment.
ensure_tests() { ensure_environment "$CONDA_PREFIX" "$root/tests/environment.yml" "$tools"; }

enter_extras() {
  ensure_extras
  PATH=${OMMAT_EXTRAS:?}/bin:$PATH
}

# The linters bring a Python and a linker, which must not hide the project's.
enter_linters() {
  ensure_linters
  PATH=$CONDA_PREFIX/bin:${OMMAT_LINTERS:?}/bin:$PATH
}
