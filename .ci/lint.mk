# `make lint` checks every tracked file; FILES='user/base/*' narrows it by git pathspec.
# An area adds the linter of its own language to LINT_GOALS, and may set TIDY_FLAGS on tidy/PATTERN.

PACKAGES_lint += $(PACKAGES_test) git clang clang-format clang-tidy shellcheck flake8 mypy

lint_files = $(shell git ls-files -co --exclude-standard -- $(foreach glob,$(FILES),'$(glob)') 2>/dev/null)
lint_scripts = $(shell grep -lE '^(\#!/bin/(ba)?sh|\# shellcheck shell=)' /dev/null $(lint_files))
lint_with = $(if $(2),$(Q)$(1) $(2))

TIDY_FLAGS = $(USER_CPPFLAGS) -Ishim -Itests
tidy/%.cc: TIDY_FLAGS = -std=gnu++17 -fsized-deallocation -Ishim -Itests

LINT_GOALS += lint-layers

.PHONY: lint lint-layers lint-format lint-scripts lint-python
.SECONDEXPANSION:
lint: lint-format lint-scripts lint-python $$(if $$(FILES),,$$(LINT_GOALS))
	$(call lint_with,$(MAKE),$(addprefix tidy/,$(filter %.c %.cc,$(lint_files))))

lint-layers:
	$(Q)$(PYTHON) .ci/check_layers.py

lint-format:
	$(call lint_with,clang-format --dry-run -Werror,$(filter %.c %.h %.cc,$(lint_files)))

lint-scripts:
	$(call lint_with,shellcheck,$(lint_scripts))

lint-python:
	$(call lint_with,$(PYTHON) -m flake8,$(filter %.py,$(lint_files)))
	$(call lint_with,$(PYTHON) -m mypy --strict --cache-dir $(BUILD)/mypy,$(filter-out tests/%,$(filter %.py,$(lint_files))))

tidy/%: $(GENERATED)
	$(call say,TIDY)
	$(Q)found=$$(clang-tidy --quiet $* -- $(TIDY_FLAGS) 2>&1) || { printf '%s\n' "$$found"; exit 1; }
