TEST_FILES += $(BUILD)/tests/page/dump $(BUILD)/tests/page/subject_linked

$(BUILD)/tests/page/test_page: USER_CPPFLAGS += -DSAMPLES='"$(abspath tests/page/samples)"'
tidy/tests/page/test_page.c: TIDY_FLAGS += -DSAMPLES='""'

$(BUILD)/tests/page/dump: tests/page/dump.c $(BUILD)/libuser.a
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(USER_CPPFLAGS) -Wall -Wextra $(CFLAGS) $^ $(USER_LIBS) -o $@

$(BUILD)/tests/page/subject_linked: tests/page/programs/subject.c $(BUILD)/libaccountd.a
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -DACCOUNTD_LINKED $< $(BUILD)/libaccountd.a -o $@
