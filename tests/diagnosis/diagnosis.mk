PACKAGES_test += libmimalloc-dev libtcmalloc-minimal4 memcached

# The same incidents, on a jemalloc that is built in under a prefix.
TEST_FILES += $(BUILD)/tests/diagnosis/incident_prefixed
$(BUILD)/tests/diagnosis/incident_prefixed: tests/diagnosis/programs/incident.c $(BUILD)/tests/libjemalloc_je.a
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -DPREFIXED -Wl,--wrap=secure_getenv \
		$(foreach name,malloc aligned_alloc realloc free,-D$(name)=je_$(name)) \
		$(filter %.c,$^) $(filter %.a,$^) -lm -o $@

TEST_FILES += $(BUILD)/tests/diagnosis/plugin.so
$(BUILD)/tests/diagnosis/plugin.so: tests/diagnosis/plugin.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) -O1 -shared -fPIC $< -o $@

# The interpreters of tests/long/test_owner_remedies.py.
PACKAGES_test-long += ruby php-cli lua5.4

# The healthy programs of tests/long/test_healthy.py.
PACKAGES_test-long += postgresql
LONG_TEST_FILES += $(BUILD)/tests/diagnosis/Busy.class
$(BUILD)/tests/diagnosis/Busy.class: tests/diagnosis/samples/Busy.java
	$(call say,JAVAC)
	$(Q)$(JAVAC) -Xlint:all -Werror -d $(@D) $<
