PACKAGES_test += chromium chromium-driver python3-selenium
PACKAGES_test-long += firefox-esr
TEST_FILES += $(BUILD)/tests/record/synthesize

$(BUILD)/tests/record/synthesize: tests/record/synthesize.c $(BUILD)/libuser.a
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(USER_CPPFLAGS) -Wall -Wextra $(CFLAGS) -MMD -MP $< $(BUILD)/libuser.a $(USER_LIBS) -o $@
