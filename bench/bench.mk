# `make bench` prints the tables of docs/reference/performance.md. BENCH='--quick pair rss' picks and shortens.

PACKAGES_bench += $(PACKAGES_demo) python3 libjemalloc2 valgrind heaptrack bpftrace sqlite3 jq perl \
	python3-pytest libjemalloc-dev rustc

BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,calls fill ramp requests spawn tracker trapped \
	pair-bare pair-counter pair-adapter)
BENCH_FILES += $(BENCH_PROGRAMS) $(BUILD)/bench/libforward.so $(BUILD)/bench/libwitness.so \
	$(BUILD)/tests/record/synthesize

# Without -fno-builtin the compiler removes the very calls that are timed.
BENCH_FLAGS = $(C_DIALECT) $(WARNINGS) -O2 -g -fno-builtin -pthread -Ishim -MMD -MP

$(BUILD)/bench/trapped: private BENCH_LIBS = -lm
$(BUILD)/bench/tracker: private BENCH_LIBS = -DACCOUNTD_LINKED $(BUILD)/libaccountd.a
$(BUILD)/bench/tracker: $(BUILD)/libaccountd.a

$(BUILD)/bench/%: bench/programs/%.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(BENCH_FLAGS) $< $(BENCH_LIBS) -o $@

$(BUILD)/bench/pair-%: bench/programs/pair.rs $(BUILD)/tests/libjemalloc_rjem.a \
		$(RUST_CRATE_LINKED) $(BUILD)/libaccountd.a
	$(call say,RUSTC)
	$(Q)mkdir -p $(@D)
	$(Q)$(RUSTC) --edition 2021 -C opt-level=3 --cfg $* $< --extern accountd=$(RUST_CRATE_LINKED) \
		-L native=$(BUILD) -L native=$(BUILD)/tests -l static=jemalloc_rjem -o $@

$(BUILD)/bench/lib%.so: bench/programs/%.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(BENCH_FLAGS) -fPIC -shared -Wl,-z,now $< -o $@

.PHONY: bench bench-files
.SECONDEXPANSION:
bench-files: all $$(BENCH_FILES)

bench: bench-files
	$(Q)ACCOUNTD_BUILD=$(abspath $(BUILD)) $(PYTHON) -B bench/run.py $(BENCH)
