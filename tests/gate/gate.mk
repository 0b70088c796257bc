TEST_FILES += $(addprefix $(BUILD)/tests/gate/,corpus_rust corpus_static corpus_bundled corpus_rebuilt)

$(BUILD)/tests/gate/corpus_rust: tests/gate/programs/corpus_rust.rs $(RUST_CRATE)
	$(call say,RUSTC)
	$(Q)mkdir -p $(@D)
	$(Q)$(RUSTC) $(RUST_FLAGS) --extern accountd=$(RUST_CRATE) $< -o $@

# The same program with no loader, with a malloc of its own, and with other code at other addresses.
$(BUILD)/tests/gate/corpus_static: private CORPUS_FLAGS = -static
$(BUILD)/tests/gate/corpus_bundled: private CORPUS_FLAGS = -l:libjemalloc_pic.a -lm
$(BUILD)/tests/gate/corpus_rebuilt: private CORPUS_FLAGS = -O2 -fno-optimize-sibling-calls -no-pie
$(addprefix $(BUILD)/tests/gate/corpus_,static bundled rebuilt): tests/gate/programs/corpus.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) $< $(CORPUS_FLAGS) -o $@
