# shellcheck shell=bash
# Finds the tools that the bare-metal scripts use. Source it.

# need PROGRAM HOW_TO_INSTALL
need() {
    command -v "$1" >/dev/null || { echo "$1 is missing. Install it with: $2" >&2 && exit 1; }
}

# bare_cargo TARGET ARGS...: cargo for that target. `cross-cargo`, where it is on PATH, is a cargo
# that builds `core` from source.
bare_cargo() {
    local target=$1
    shift
    if command -v cross-cargo >/dev/null; then
        cross-cargo "$@" --target "$target"
    elif [ -d "$(rustc --print target-libdir --target "$target")" ]; then
        cargo "$@" --target "$target"
    else
        echo "Rust's $target target is missing. Install it with: rustup target add $target" >&2
        exit 1
    fi
}
