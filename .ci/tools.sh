# shellcheck shell=bash
# Installs what the checks need beyond Rust and Python, on Debian or Ubuntu.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/redrive-ci

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need_package PROGRAM PACKAGE
need_package() {
    command -v "$1" >/dev/null && return
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$2"
}

# The server's programs are not on PATH; the tests ask pg_config where they are.
need_postgres() {
    need_package "$(pg_config --bindir 2>/dev/null)/initdb" postgresql
}

need_openemail() {
    "$cache/openemail/bin/python3" -c 'import openemail' 2>/dev/null && return
    python3 -c 'import ensurepip' 2>/dev/null || need_package "$cache/openemail/bin/pip" python3-venv
    python3 -m venv --clear "$cache/openemail"
    "$cache/openemail/bin/pip" install --quiet openemail==0.0.3
}

need_openssl() {
    need_package pkg-config pkg-config
    pkg-config --exists openssl || need_package libssl-dev libssl-dev
}

# cargo_of VERSION ARGS...: the cargo of another Rust, from conda-forge or else rustup.
cargo_of() {
    local version=$1 prefix=$cache/rust-$1
    shift
    local -x CARGO_TARGET_DIR=$PWD/target/rust-$version
    if command -v micromamba >/dev/null; then
        if [[ ! -e $prefix/installed ]]; then
            rm -rf "$prefix"
            micromamba create -q -y -p "$prefix" -c conda-forge "rust=$version" </dev/null
            touch "$prefix/installed"
        fi
        PATH=$prefix/bin:$PATH RUSTC=$prefix/bin/rustc "$prefix/bin/cargo" "$@"
    else
        rustup run --install "$version" cargo "$@"
    fi
}

# need_wasm_target VERSION: lets `cargo_of VERSION` build for wasm32-unknown-unknown.
need_wasm_target() {
    cargo_of "$1" --version >/dev/null
    if ! command -v micromamba >/dev/null; then
        rustup target add --toolchain "$1" wasm32-unknown-unknown
    elif [[ ! -d $cache/rust-$1/lib/rustlib/wasm32-unknown-unknown ]]; then
        micromamba install -q -y -p "$cache/rust-$1" -c conda-forge \
            "rust=$1" "rust-std-wasm32-unknown-unknown=$1" </dev/null
    fi
}

need_bare_metal_tools() {
    if [[ -f ../shared/firmware/env.sh ]]; then
        command -v qemu-system-arm >/dev/null || as_root apt-get update -qq
        # shellcheck source=/dev/null
        . ../shared/firmware/env.sh
    else
        rustup target add thumbv6m-none-eabi thumbv7m-none-eabi riscv32imc-unknown-none-elf \
            wasm32-unknown-unknown
        need_package qemu-system-arm qemu-system-arm
    fi
}

# Prints each published crate on a line by itself, and again with each of its features.
published_features() {
    cargo metadata --no-deps --format-version 1 | python3 -c '
import json, sys
for crate in json.load(sys.stdin)["packages"]:
    if crate["publish"] != []:
        for feature in ["", *crate["features"]]:
            print(crate["name"], feature)'
}
