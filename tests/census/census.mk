PACKAGES_test += libmimalloc-dev libtcmalloc-minimal4

# Two programs whose heap a shim does not cover: one bundles jemalloc, and one links the shim.
SHAPERS := $(addprefix $(BUILD)/tests/census/shaper_,bundled pool_only)
TEST_FILES += $(SHAPERS)

$(BUILD)/tests/census/shaper_bundled: $(BUILD)/tests/libjemalloc_je.a
$(BUILD)/tests/census/shaper_bundled: private SHAPER_FLAGS = \
	$(foreach name,malloc calloc realloc free,-D$(name)=je_$(name))
$(BUILD)/tests/census/shaper_pool_only: tests/census/pool_only.c $(BUILD)/libaccountd.a
$(BUILD)/tests/census/shaper_pool_only: private SHAPER_FLAGS = -DACCOUNTD_LINKED
$(SHAPERS): tests/census/programs/shaper.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) $(SHAPER_FLAGS) $(filter %.c,$^) $(filter %.a,$^) -lm -o $@
