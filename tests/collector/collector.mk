PACKAGES_test += tmux procps

TEST_FILES += $(BUILD)/tests/collector/static

$(BUILD)/tests/collector/static: tests/collector/programs/family.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -static $< -o $@
