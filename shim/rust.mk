# The Rust crate. Tests use it as a plain rlib: depend on $(RUST_CRATE) and pass $(RUST_EXTERN).

RUSTC ?= rustc
CARGO ?= cargo
RUSTFMT ?= rustfmt
RUST_FLAGS = --edition 2021 -C opt-level=1 -g $(if $(WERROR),-D warnings)

PACKAGES_test += rustc cargo
PACKAGES_lint += rustfmt rust-clippy

# Every .rs file of the project is formatted and linted, the tests' programs too.
LINT_GOALS += lint-rust
.PHONY: lint-rust
lint-rust:
	$(Q)$(RUSTFMT) --check --edition 2021 $$(git ls-files -co --exclude-standard '*.rs')
