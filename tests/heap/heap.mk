# The heap reader needs no symbols, so these programs have none.

PACKAGES_test += libtcmalloc-minimal4

HEAP_PROGRAMS := $(addprefix $(BUILD)/tests/heap/,shape-static shape-bundled bundled)
TEST_FILES += $(HEAP_PROGRAMS)

$(BUILD)/tests/heap/shape-static: PROGRAM_LIBS = -static
$(BUILD)/tests/heap/shape-bundled: PROGRAM_LIBS = -DBUNDLED $(BUILD)/tests/libjemalloc_je.a -lm
$(BUILD)/tests/heap/shape-bundled: $(BUILD)/tests/libjemalloc_je.a
$(filter $(BUILD)/tests/heap/shape-%,$(HEAP_PROGRAMS)): tests/heap/programs/shape.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -s $< $(PROGRAM_LIBS) -o $@

$(BUILD)/tests/heap/bundled: tests/heap/programs/bundled.rs $(BUILD)/tests/libjemalloc_rjem.a
	$(call say,RUSTC)
	$(Q)mkdir -p $(@D)
	$(Q)$(RUSTC) $(RUST_FLAGS) -C strip=symbols $< -C link-arg=$(BUILD)/tests/libjemalloc_rjem.a \
		-C link-arg=-lc -C link-arg=-lm -o $@
