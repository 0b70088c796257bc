# `make help` lists the goals. Each folder keeps its own rules in a .mk file.

VERSION := 0.1.0
PREFIX  ?= /usr/local
BUILD   ?= build
CFLAGS  ?= -O2 -g
CLANG   ?= clang
PYTHON  ?= /usr/bin/python3

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings -Wpointer-arith \
	-Wstrict-prototypes -Wmissing-prototypes $(if $(WERROR),-Werror)
C_DIALECT := -std=gnu11 -D_GNU_SOURCE

# $(Q) hides a command and $(call say,VERB) names its target, unless V=1.
Q   := $(if $(V),,@)
say  = $(if $(V),,@printf '  %-6s %s\n' '$(1)' '$@')

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

# Debian packages, by the goal that needs them. The .mk files add to these lists.
PACKAGES_build := build-essential pkg-config
PACKAGES_demo  := redis-server redis-tools

GOALS := $(filter-out deps,$(MAKECMDGOALS))
ifneq ($(and $(filter deps,$(MAKECMDGOALS)),$(GOALS)),)

# The rules ask the installed packages for their flags, so they are read after `deps` has run.
.PHONY: deps $(GOALS)
deps:
	$(Q)$(MAKE) deps FOR='$(GOALS)'
$(GOALS): deps
	$(Q)$(MAKE) -j$$(nproc) $@

else

# First, so that a missing tool is named before anything is compiled.
all: $(BUILD)/tools-checked

include $(wildcard shim/*.mk bpf/*.mk) user/user.mk $(wildcard user/*/*.mk)
include tests/tests.mk $(wildcard tests/*/*.mk bench/*.mk .ci/*.mk)

.PHONY: all deps clean help
all: $(BUILD)/accountd

FOR ?= demo test
deps:
	$(Q).ci/install-packages $(patsubst %,'%',$(sort $(foreach goal,build $(FOR),$(PACKAGES_$(goal)))))

clean:
	$(Q)rm -rf $(BUILD)

help:
	@echo 'make             the collector and the shim, in $(BUILD)/'
	@echo 'make deps GOAL   install the Debian packages that GOAL needs, then make it'
	@echo 'make demo        watch a real Redis, and write its report'
	@echo 'make test        the tests (TESTS=tests/gate picks a folder)'
	@echo 'make test-long   the tests that take minutes'
	@echo 'make gate-score  the gate on public leaks and healthy programs; needs micromamba'
	@echo 'make lint        formatters, linters and type checkers'
	@echo 'make fuzz        fuzz every parser, FUZZ_SECONDS each'
	@echo 'make bench       the figures of docs/reference/performance.md'
	@echo 'make install     under DESTDIR and PREFIX; also uninstall and deb'
	@echo 'make portable    an archive that runs on any host with glibc 2.28 or later'

-include $(shell find $(BUILD) -name '*.d' -not -path '*/cargo/*' -type f 2>/dev/null)

endif
