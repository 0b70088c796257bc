PACKAGES_test-long += cmake pkgconf

CORPUS_BUILDS := $(addprefix $(BUILD)/tests/gate/corpus_,static bundled prefixed direct rebuilt)
TEST_FILES += $(CORPUS_BUILDS) $(BUILD)/tests/gate/corpus_rust

$(BUILD)/tests/gate/corpus_rust: tests/gate/programs/corpus_rust.rs $(RUST_CRATE)
	$(call say,RUSTC)
	$(Q)mkdir -p $(@D)
	$(Q)$(RUSTC) $(RUST_FLAGS) --extern accountd=$(RUST_CRATE) $< -o $@

# The same program with no loader, with an allocator of its own, and with its code moved.
$(BUILD)/tests/gate/corpus_static: private CORPUS_FLAGS = -static
$(BUILD)/tests/gate/corpus_bundled: private CORPUS_FLAGS = -l:libjemalloc_pic.a -lm
$(BUILD)/tests/gate/corpus_rebuilt: private CORPUS_FLAGS = -O2 -fno-optimize-sibling-calls -no-pie
$(BUILD)/tests/gate/corpus_direct: private CORPUS_FLAGS = -lmimalloc -Dmalloc=mi_malloc
$(BUILD)/tests/gate/corpus_prefixed: private CORPUS_FLAGS = $(BUILD)/tests/libjemalloc_je.a -lm \
	$(foreach name,malloc realloc free,-D$(name)=je_$(name))
$(BUILD)/tests/gate/corpus_prefixed: $(BUILD)/tests/libjemalloc_je.a
$(CORPUS_BUILDS): tests/gate/programs/corpus.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) $< $(CORPUS_FLAGS) -o $@

# It takes minutes and old releases from conda-forge, so CI does not call it.
PACKAGES_gate-score += nodejs default-jdk-headless python3 perl tcl jq sqlite3 mawk bc xz-utils zstd \
	openssl git libxml2-utils

.PHONY: gate-score
gate-score: all
	$(Q)$(PYTHON) -B tests/gate/score.py $(BUILD)/accountd $(BUILD)/gate-score $(TEST_JOBS)
