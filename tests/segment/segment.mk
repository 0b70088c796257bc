TEST_FILES += $(BUILD)/tests/segment/dump $(BUILD)/tests/segment/subject_linked

$(BUILD)/tests/segment/test_segment: USER_CPPFLAGS += -DSAMPLES='"$(abspath tests/segment/samples)"'
tidy/tests/segment/test_segment.c: TIDY_FLAGS += -DSAMPLES='""'

$(BUILD)/tests/segment/dump: tests/segment/dump.c $(BUILD)/libuser.a
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(USER_CPPFLAGS) -Wall -Wextra $(CFLAGS) $^ $(USER_LIBS) -o $@

$(BUILD)/tests/segment/subject_linked: tests/segment/programs/subject.c $(BUILD)/libaccountd.a
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -DACCOUNTD_LINKED $< $(BUILD)/libaccountd.a -o $@
