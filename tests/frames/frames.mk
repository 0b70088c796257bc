PACKAGES_test += libpython3-dev

TEST_FILES += $(BUILD)/tests/frames/libdynamic_tls.so

$(BUILD)/tests/frames/libdynamic_tls.so: tests/frames/dynamic_tls.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) -O2 -fPIC -shared $< -o $@
