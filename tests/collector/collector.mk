PACKAGES_test += tmux procps golang-go sqlite3 valgrind

TEST_FILES += $(BUILD)/tests/collector/static

$(BUILD)/tests/collector/static: tests/collector/programs/family.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -static $< -o $@

TEST_FILES += $(BUILD)/tests/collector/starter

$(BUILD)/tests/collector/starter: tests/collector/programs/starter.go
	$(call say,GO)
	$(Q)mkdir -p $(@D)
	$(Q)GOCACHE=$(abspath $(BUILD))/go-cache CGO_ENABLED=1 go build -o $@ $<
