PACKAGES_test += golang-go binutils clang dwz

TEST_FILES += $(addprefix $(BUILD)/tests/sites/,callers_clang plugin.so)

# Its DWARF has no table of addresses.
$(BUILD)/tests/sites/callers_clang: tests/sites/programs/callers.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(C_DIALECT) $(PROGRAM_FLAGS) -fno-optimize-sibling-calls $< -o $@

$(BUILD)/tests/sites/plugin.so: tests/sites/plugin.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -shared -fPIC $< -o $@
