# shellcheck shell=bash
# Sourced by the other scripts. Moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Scripts may run side by side, but apt and pip may not.
in_turn() { flock scripts/common.sh "$@"; }

# Installs those of the named Debian packages that are missing.
install_packages() {
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>&1) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  in_turn "${as_root[@]}" apt-get update -qq
  in_turn "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_python_packages() {
  install_packages python3-venv
  in_turn sh -c '[ -x .venv/bin/pip ] || python3 -m venv .venv'
  in_turn .venv/bin/pip install --quiet --no-compile "$@"
}

install_test_tools() {
  install_packages chromium
  install_python_packages pytest numpy scipy pandas pyarrow polars duckdb h5py
}

# configure FOLDER [CMAKE OPTION...]
configure() {
  install_packages cmake ninja-build g++ libhdf5-dev libopenblas-openmp-dev librandom123-dev \
    libdeflate-dev libxxhash-dev zlib1g-dev libjansson-dev liblzf-dev libreadstat-dev \
    libutf8proc-dev libxgboost-dev libgtest-dev libgmock-dev pkgconf
  # Without extensions CMake spells out the C++ standard, which clang-tidy needs.
  CMAKE_GENERATOR=Ninja cmake -S . -DCMAKE_CXX_EXTENSIONS=OFF -B "$@"
}

# build FOLDER [TARGET]
build() {
  cmake --build "$1" --parallel "$(nproc)" --target "${2:-all}"
}

# build_and_test FOLDER [CMAKE OPTION...]
build_and_test() {
  configure "$@"
  build "$1"
  # Tests share the cores, so a thread that waits must not spin.
  OMP_WAIT_POLICY=passive ctest --test-dir "$1" --parallel "$(nproc)" --output-on-failure \
    --no-tests=error
}

# Prints the shared libraries that these files load, but for glibc's, NVIDIA's and our own.
libraries_of() {
  local given='/(libc|libm|libmvec|libdl|librt|libpthread|libresolv|libcu(blas|da)\w*|libparibus)\.so'
  ldd "$@" | awk '$2 == "=>" && $3 ~ /^\// {print $3}' | sort -u | grep -Ev "$given"
}

# copy_licences FOLDER FILE... copies the licences of the libraries that the files load or include.
copy_licences() {
  local folder=$1 file package
  shift
  mkdir -p "$folder"
  cp -rL /usr/share/common-licenses "$folder"
  for file in $(libraries_of "$@") /usr/include/Random123/philox.h; do
    # dpkg may know the file under /lib or /usr/lib.
    file=$(realpath "$file")
    package=$(dpkg-query -S "*${file#/usr}" | sed -n '1s/:.*//p')
    cp -L "/usr/share/doc/$package/copyright" "$folder/$package"
  done
}
