PACKAGES_test += libmimalloc-dev libtcmalloc-minimal4 musl-tools valgrind

SHIM_TESTS := $(BUILD)/tests/shim
TEST_FILES += $(addprefix $(SHIM_TESTS)/,libtls.so libwrapper.so libatfork.so libreplacing.so \
	liblate.so libdeep.so libplugin.so libplugin_static.so libplugin_replacing.so \
	liboperators.so libnoting.so libpartial.so operators_replacing rules_address rules_thread)

$(SHIM_TESTS)/startup: PROGRAM_FLAGS += -fno-pie -no-pie
$(SHIM_TESTS)/threads $(SHIM_TESTS)/binding: PROGRAM_LIBS = '-Wl,-rpath,$$ORIGIN'

$(SHIM_TESTS)/lib%.so: tests/shim/libraries/%.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -O2 -fPIC -shared $(filter %.c %.a,$^) -o $@

$(SHIM_TESTS)/libnoting.so: $(BUILD)/libaccountd.a

$(SHIM_TESTS)/libreplacing.so: tests/shim/libraries/replacing.cc
$(SHIM_TESTS)/liboperators.so: tests/shim/programs/operators.cc
$(SHIM_TESTS)/operators_replacing: tests/shim/programs/operators.cc tests/shim/libraries/replacing.cc
SHIM_PLUGINS := $(addprefix $(SHIM_TESTS)/,libplugin.so libplugin_static.so libplugin_replacing.so)
$(SHIM_PLUGINS): tests/shim/libraries/plugin.cc
$(SHIM_TESTS)/libplugin_replacing.so: tests/shim/libraries/replacing.cc
# This one also has read-only relocations, its symbol table among its code, and the older hash table.
$(SHIM_TESTS)/libplugin_static.so: PROGRAM_FLAGS += -static-libstdc++ \
	-Wl,-z,now,-z,relro,-z,noseparate-code,--hash-style=sysv
$(SHIM_PLUGINS) $(addprefix $(SHIM_TESTS)/,libreplacing.so liboperators.so operators_replacing): \
		tests/shim/programs/check.h shim/format.h
	$(call say,CXX)
	$(Q)mkdir -p $(@D)
	$(Q)$(CXX) -std=gnu++17 $(PROGRAM_FLAGS) -Wno-sized-deallocation \
		$(if $(filter %.so,$@),-fPIC -shared) $(filter %.cc,$^) -o $@

# The shim's logic under a sanitizer, which keeps malloc and its kin for itself.
SHIM_SANITIZE_address := address,undefined
SHIM_SANITIZE_thread  := thread
SHIM_RENAMED := malloc calloc realloc free reallocarray posix_memalign aligned_alloc memalign \
	valloc pvalloc
SHIM_RIG := $(SHIM_CORE) shim/preload/entry.c shim/preload/malloc.c shim/linked/libc.c \
	$(wildcard tests/shim/units/*.c)

$(SHIM_TESTS)/rules_%: $(SHIM_RIG) $(wildcard shim/*.h shim/*/*.h tests/shim/units/*.h)
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(SHIM_CPPFLAGS) -O1 -g -Wall -Wextra -fsanitize=$(SHIM_SANITIZE_$*) \
		-fno-sanitize-recover=all $(foreach name,$(SHIM_RENAMED),-D$(name)=shim_$(name)) \
		-Wl,--defsym=own_text_start=main,--defsym=own_text_end=main \
		$(SHIM_RIG) -pthread -lcmocka -lm -o $@
