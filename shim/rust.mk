# The Rust crate. Tests use it as a plain rlib: $(RUST_CRATE) finds a preloaded shim, and
# $(RUST_CRATE_LINKED) has the `linked` feature. Pass either as `--extern accountd=FILE`.

RUSTC ?= rustc
CARGO ?= cargo
RUSTFMT ?= rustfmt
CLIPPY ?= clippy-driver
RUST_FLAGS = --edition 2021 -C opt-level=1 -g $(if $(WERROR),-D warnings)

# Or rustc looks for make's job server, which these rules do not pass on, and warns.
export CARGO_MAKEFLAGS :=

PACKAGES_test += rustc cargo
PACKAGES_lint += rustfmt rust-clippy

RUST_CRATE := $(BUILD)/rust/libaccountd.rlib
RUST_CRATE_LINKED := $(BUILD)/rust/libaccountd-linked.rlib
RUST_CRATE_FLAGS = --crate-type rlib --crate-name accountd shim/rust/src/lib.rs
RUST_LINKED_FLAGS = --cfg 'feature="linked"' -L native=$(BUILD)

$(RUST_CRATE_LINKED): private RUST_FLAGS += $(RUST_LINKED_FLAGS)
$(RUST_CRATE) $(RUST_CRATE_LINKED): $(wildcard shim/rust/src/*.rs)
	$(call say,RUSTC)
	$(Q)mkdir -p $(@D)
	$(Q)$(RUSTC) $(RUST_FLAGS) $(RUST_CRATE_FLAGS) -o $@

# Every .rs file of the project is checked, the tests' programs too.
LINT_GOALS += lint-rust
rust_lint = CLIPPY_CONF_DIR=shim/rust $(CLIPPY) --edition 2021 --emit metadata -D warnings \
	--out-dir $(BUILD)/clippy

.PHONY: lint-rust
lint-rust:
	$(Q)$(RUSTFMT) --check --edition 2021 $$(git ls-files -co --exclude-standard '*.rs')
	$(Q)$(rust_lint) $(RUST_CRATE_FLAGS) $(RUST_LINKED_FLAGS)
	$(Q)$(rust_lint) $(RUST_CRATE_FLAGS)
	$(Q)for program in shim/rust/build.rs $(wildcard tests/*/programs/*.rs bench/*/*.rs); do \
		$(rust_lint) --extern accountd=$(BUILD)/clippy/libaccountd.rmeta $$program || exit; \
	done
