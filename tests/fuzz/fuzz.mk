# Each tests/AREA/fuzz_NAME.c is a libFuzzer harness, with seeds in tests/AREA/samples/fuzz_NAME/.
# It is built as $(BUILD)/fuzz/AREA/fuzz_NAME, against the collector's code under ASan and UBSan.
#   make fuzz FUZZ_SECONDS=600 FUZZ=segment/fuzz_segment

PACKAGES_fuzz += clang libclang-rt-dev llvm
PACKAGES_test += $(PACKAGES_fuzz)

FUZZ_HARNESSES := $(patsubst tests/%.c,%,$(wildcard tests/*/fuzz_*.c))
FUZZ ?= $(FUZZ_HARNESSES)
FUZZ_SECONDS ?= 30
FUZZ_CFLAGS := -O1 -gline-tables-only -fno-omit-frame-pointer \
	-fsanitize=address,undefined -fno-sanitize-recover=all

TEST_FILES += $(FUZZ_HARNESSES:%=$(BUILD)/fuzz/%)

# The plain object is remade for every header and embedded file, so it stands for them all.
$(BUILD)/fuzz/user/%.o: user/%.c $(BUILD)/user/%.o
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(USER_CPPFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link -c $< -o $@

$(BUILD)/fuzz/libuser.a: $(USER_SOURCES:%.c=$(BUILD)/fuzz/%.o)
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(FUZZ_HARNESSES:%=$(BUILD)/fuzz/%): $(BUILD)/fuzz/%: tests/%.c $(BUILD)/fuzz/libuser.a
	$(call say,LINK)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(USER_CPPFLAGS) -Ishim -Itests -Wall -Wextra $(FUZZ_CFLAGS) -fsanitize=fuzzer \
		-MMD -MP $< $(BUILD)/fuzz/libuser.a $(USER_LIBS) -o $@

.PHONY: fuzz $(FUZZ:%=fuzz/%)
fuzz: $(FUZZ:%=fuzz/%)

$(FUZZ:%=fuzz/%): fuzz/%: $(BUILD)/fuzz/%
	$(call say,FUZZ)
	$(Q)tests/fuzz/run $< tests/$(*D)/samples/$(*F) $<.work -max_total_time=$(FUZZ_SECONDS)
