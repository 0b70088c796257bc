# One program, over each way of bringing an allocator, and a library that it loads.

STACKS_BUILD := $(BUILD)/tests/stacks
TEST_FILES += $(addprefix $(STACKS_BUILD)/,mapper_je mapper_static libpool.so)

MAPPER_FLAGS_je     := -Dmalloc=je_malloc -Drealloc=je_realloc -Dfree=je_free $(BUILD)/tests/libjemalloc_je.a -lm
MAPPER_FLAGS_static := -static -Wl,--wrap=dlopen,--defsym=__wrap_dlopen=abort

$(STACKS_BUILD)/mapper_je: $(BUILD)/tests/libjemalloc_je.a
$(addprefix $(STACKS_BUILD)/mapper_,je static): $(STACKS_BUILD)/mapper_%: tests/stacks/programs/mapper.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) $< $(MAPPER_FLAGS_$*) -o $@

$(STACKS_BUILD)/libpool.so: tests/stacks/pool.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -shared -fPIC $< -o $@
