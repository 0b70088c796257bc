TEST_FILES += $(BUILD)/tests/growth/gauges

$(BUILD)/tests/growth/shaped: private PROGRAM_LIBS = -lm

$(BUILD)/tests/growth/gauges: tests/growth/gauges.c $(BUILD)/libuser.a
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(USER_CPPFLAGS) -Itests -Wall -Wextra $(CFLAGS) -MMD -MP $< $(BUILD)/libuser.a \
		$(USER_LIBS) -o $@
