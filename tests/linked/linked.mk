# One C and one Rust program on a real static jemalloc, in each way of reaching the shim:
#   bundled, adapter               with libaccountd.a
#   bundled-rjem                   likewise, under the other prefix
#   bundled-static                 likewise, with no dynamic loader
#   bundled-plain, adapter-plain   without it: they report to a preloaded shim

LINKED_TESTS := $(BUILD)/tests/linked
LINKED_C := $(addprefix $(LINKED_TESTS)/bundled,-rjem -static -plain)
TEST_FILES += $(LINKED_C) $(addprefix $(LINKED_TESTS)/,adapter adapter-plain)

linked_inputs = $(BUILD)/wrap/$(1).o $(BUILD)/wrap/$(1).flags $(BUILD)/tests/libjemalloc_$(2).a \
	$(BUILD)/libaccountd.a

$(LINKED_TESTS)/bundled $(LINKED_C): private PROGRAM_LIBS = \
	$(addprefix @,$(filter %.flags,$^)) $(filter %.o %.a,$^) -lm
$(LINKED_TESTS)/bundled $(LINKED_TESTS)/bundled-static: $(call linked_inputs,je_,je)
$(LINKED_TESTS)/bundled-static: private PROGRAM_FLAGS += -static
$(LINKED_TESTS)/bundled-rjem: $(call linked_inputs,_rjem_,rjem)
$(LINKED_TESTS)/bundled-rjem: private PROGRAM_FLAGS += -DPREFIX=_rjem_
$(LINKED_TESTS)/bundled-plain: $(LINKED_TESTS)/plain-je_.o $(BUILD)/wrap/je_.flags \
	$(BUILD)/tests/libjemalloc_je.a

$(LINKED_C): tests/linked/programs/bundled.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) $< $(PROGRAM_LIBS) -o $@

$(LINKED_TESTS)/plain-%.o: $(WRAP_SOURCE) shim/accountd.h
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(wrap_compile)

$(LINKED_TESTS)/adapter: $(RUST_CRATE_LINKED) $(BUILD)/libaccountd.a
$(LINKED_TESTS)/adapter-plain: $(RUST_CRATE)
$(LINKED_TESTS)/adapter $(LINKED_TESTS)/adapter-plain: tests/linked/programs/adapter.rs \
		$(BUILD)/tests/libjemalloc_rjem.a
	$(call say,RUSTC)
	$(Q)mkdir -p $(@D)
	$(Q)$(RUSTC) $(RUST_FLAGS) $< --extern accountd=$(filter %.rlib,$^) -L native=$(BUILD) \
		-L native=$(BUILD)/tests -l static=jemalloc_rjem -o $@
