# Each folder of tests/ is one area, and the names in it say how a file is built:
#   test_*.py      pytest, against the built product
#   test_*.c       cmocka, linked with the collector's code
#   programs/*.c   a program to watch, built as $(BUILD)/tests/AREA/NAME (also *.cc)
#   *.mk           the area's own rules; it adds to TEST_FILES what its tests need built
# tests/long/ holds what takes minutes or needs more than Debian. Only `make test-long` runs it.

PACKAGES_test += python3-pytest python3-pytest-xdist \
	libcmocka-dev libjemalloc-dev redis-server redis-tools util-linux

PACKAGES_test-long += $(PACKAGES_test)

# Many tests mostly wait, so one more than the cores keeps them busy.
TEST_JOBS ?= $(shell echo $$(($$(nproc) + 1)))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/*/test_*.c))
PROGRAM_SOURCES := $(wildcard tests/*/programs/*.c tests/*/programs/*.cc)
TEST_FILES += $(UNIT_TESTS) $(addprefix $(BUILD)/,$(subst /programs/,/,$(basename $(PROGRAM_SOURCES))))

# Without -fno-builtin the compiler removes the very allocations that a test counts.
PROGRAM_FLAGS = -O1 -g -fno-builtin -Wall -Wextra -pthread -Ishim -Itests -MMD -MP

define program_rules
$$(BUILD)/$(1)/%: $(1)/programs/%.c
	$$(call say,CC)
	$$(Q)mkdir -p $$(@D)
	$$(Q)$$(CC) $$(C_DIALECT) $$(PROGRAM_FLAGS) $$< $$(PROGRAM_LIBS) -o $$@

$$(BUILD)/$(1)/%: $(1)/programs/%.cc
	$$(call say,CXX)
	$$(Q)mkdir -p $$(@D)
	$$(Q)$$(CXX) -std=gnu++17 $$(PROGRAM_FLAGS) $$< $$(PROGRAM_LIBS) -o $$@
endef
$(foreach dir,$(wildcard tests/*/programs),$(eval $(call program_rules,$(dir:/programs=))))

$(UNIT_TESTS): $(BUILD)/%: %.c $(BUILD)/libuser.a
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(USER_CPPFLAGS) -Itests -Wall -Wextra $(CFLAGS) -MMD -MP $< $(BUILD)/libuser.a \
		$(USER_LIBS) -lcmocka -o $@

# A real static jemalloc under a prefix: libjemalloc_je.a has je_malloc, libjemalloc_rjem.a _rjem_malloc.
JEMALLOC_PREFIX_je   := je_
JEMALLOC_PREFIX_rjem := _rjem_
$(BUILD)/tests/libjemalloc_%.a: tests/prefix-jemalloc
	$(call say,GEN)
	$(Q)mkdir -p $(@D)
	$(Q)$< "$$($(CC) -print-file-name=libjemalloc_pic.a)" $(JEMALLOC_PREFIX_$*) $@

PYTEST = ACCOUNTD_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m pytest -n $(TEST_JOBS) --dist loadfile

.PHONY: test test-long test-files
.SECONDEXPANSION:
test-files: all $$(TEST_FILES)

test: test-files
	$(Q)$(PYTEST) $(or $(TESTS),--ignore tests/long tests)

test-long: test-files $$(LONG_TEST_FILES)
	$(Q)$(PYTEST) $(or $(TESTS),tests/long)
