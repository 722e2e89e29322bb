# Installs packages and builds hcd on Debian 12 and Ubuntu 24.04. Sourced by the set-up scripts.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${HCD_BUILD:-$root/build}")

# A package that the distributions name differently is "first|second".
build_packages=(
    gcc libc6-dev cmake ninja-build 'pkgconf|pkg-config' 'libmsgpack-c-dev|libmsgpack-dev'
    libuv1-dev libsqlite3-dev libjansson-dev libinih-dev libxxhash-dev uthash-dev
    ocl-icd-opencl-dev opencl-c-headers libssl-dev libseccomp-dev
)
# What -DHCD_TESTS=ON adds.
# shellcheck disable=SC2034
test_build_packages=(libcmocka-dev libclblast-dev libopenblas-dev g++ libeigen3-dev python3-dev libviennacl-dev)

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

is_installed() {
    local name
    for name in ${1//|/ }; do
        dpkg-query -W -f '${db:Status-Status}\n' "$name" 2>/dev/null | grep -qx installed && return
    done
    return 1
}

available_name() {
    local name
    for name in ${1//|/ }; do
        [[ $(LC_ALL=C apt-cache policy "$name") == *'Candidate: '[0-9]* ]] && break
    done
    echo "$name"
}

apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@")
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "there is no sudo; run this once as root: ${command[*]}"
        command=(sudo "${command[@]}")
    fi
    "${command[@]}" >&2
}

# Needs neither root nor a network if they are all there.
install_packages() {
    local package missing=() names=()

    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian or Ubuntu. Assuming that the equivalents are installed: $*"
        return
    fi
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Installing ${missing[*]}"
    apt_get update || say "Some package lists could not be fetched; trying with the rest"
    for package in "${missing[@]}"; do
        names+=("$(available_name "$package")")
    done
    apt_get install -y --no-install-recommends "${names[@]}"
}

# For a program whose package would start a server if it were installed.
unpack_package() {
    say "Unpacking $1 in $2"
    mkdir -p "$2"
    (cd "$2" && { apt-get -qq download "$1" || { apt_get update && apt-get -qq download "$1"; }; })
    dpkg-deb --extract "$2/$1"_*.deb "$2"
    rm "$2/$1"_*.deb
}

# Makes the virtual environment $1 from the requirements in $2, unless it has those already.
install_venv() {
    cmp -s "$2" "$1/requirements.txt" && return
    say "Installing Python packages in $1"
    /usr/bin/python3 -m venv --clear "$1"
    "$1/bin/pip" install --quiet --requirement "$2"
    cp "$2" "$1/requirements.txt"
}

# The arguments go to CMake. A build folder that exists keeps its generator.
configure() {
    CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$build" --log-level=WARNING "$@" >/dev/null
}

build_hcd() {
    install_packages "${build_packages[@]}"
    say "Building in $build"
    configure "$@"
    cmake --build "$build" --parallel "$(nproc)" >&2
}
