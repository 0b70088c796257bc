# The shim, twice: libaccountd.so to preload, and libaccountd.a to link. Both need only libc.
# A folder includes only those before it: base, table, state, sites, core, then preload or linked.
# python is a library of its own, which the shim loads into CPython.

SHIM_CORE    := $(sort $(wildcard $(patsubst %,shim/%/*.c,base table state sites core)))
SHIM_PRELOAD := $(sort $(wildcard shim/preload/*.c))
SHIM_LINKED  := $(sort $(wildcard shim/linked/*.c))
SHIM_PYTHON  := $(sort $(wildcard shim/python/*.c))
SHIM_CPPFLAGS = $(C_DIALECT) -Ishim

# These come after CFLAGS, as the shim is wrong without them. An exception from operator new and
# the shim's own unwinder both pass through its frames, and musl has no fortified functions.
SHIM_CFLAGS = -fPIC -fvisibility=hidden -fno-plt -fno-lto -fasynchronous-unwind-tables \
	-foptimize-sibling-calls -Wp,-U_FORTIFY_SOURCE \
	$(addprefix -fno-builtin-,malloc calloc realloc free aligned_alloc)
# On arm64 each of these two features imports a symbol that musl's loader cannot bind.
SHIM_CFLAGS += $(if $(filter aarch64-%,$(SHIM_MACHINE)),-fno-stack-protector -mno-outline-atomics)
SHIM_MACHINE := $(shell $(CC) -dumpmachine)
SHIM_OBJCOPY = $(shell $(CC) -print-prog-name=objcopy)

# These run at the start or seldom, so they are built for size.
SHIM_COLD := core/life core/pools preload/exec preload/injected preload/interpreter preload/loader preload/redirect \
	preload/strings preload/symbols sites/modules state/launcher state/publish
$(SHIM_COLD:%=$(BUILD)/shim/%.o): SHIM_CFLAGS += -Os
$(addprefix $(BUILD)/shim/,sites/cfi.o state/reclaim.o preload/hooks.o preload/mappings.o): SHIM_CFLAGS += -Os

# Padding that aligns code pays only in the entry points.
SHIM_UNALIGNED := $(shell $(CC) -Werror -falign-jumps=1 -E -x c /dev/null >/dev/null 2>&1 && \
	echo -falign-jumps=1 -falign-functions=1)
$(filter-out %/malloc.o,$(patsubst %.c,$(BUILD)/%.o,$(SHIM_CORE) $(SHIM_PRELOAD))): \
	SHIM_CFLAGS += $(SHIM_UNALIGNED)

all: $(BUILD)/libaccountd.so $(BUILD)/libaccountd.a

$(addprefix tidy/,$(SHIM_CORE) $(SHIM_PRELOAD) $(SHIM_LINKED) $(SHIM_PYTHON)): TIDY_FLAGS = $(SHIM_CPPFLAGS)

$(patsubst %.c,$(BUILD)/%.o,$(SHIM_CORE) $(SHIM_PRELOAD) $(SHIM_LINKED) $(SHIM_PYTHON)): $(BUILD)/%.o: %.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(SHIM_CPPFLAGS) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) $(SHIM_CFLAGS) -MMD -MP -c $< -o $@

# Each library is one object, in which only the exported names can clash with a program's.
$(BUILD)/shim/preloaded.whole.o: $(SHIM_PRELOAD:%.c=$(BUILD)/%.o)
$(BUILD)/shim/linked.whole.o: $(SHIM_LINKED:%.c=$(BUILD)/%.o)
$(BUILD)/shim/%.whole.o: $(SHIM_CORE:%.c=$(BUILD)/%.o) shim/text.ld
	$(call say,LINK)
	$(Q)$(CC) -r -nostdlib -Wl,-T,shim/text.ld $(filter %.o,$^) -o $@
	$(Q)$(SHIM_OBJCOPY) --localize-hidden $@

# Packed relocations, which some distributions turn on, need glibc 2.36.
SHIM_UNPACKED = $(shell $(CC) -Wl,--help 2>&1 | grep -om1 -e '-z nopack-relative-relocs')

$(BUILD)/libaccountd.so: $(BUILD)/shim/preloaded.whole.o shim/exports.map \
		| $(BUILD)/libaccountd-python.so
	$(call say,LINK)
	$(Q)$(CC) -shared $(CFLAGS) $(LDFLAGS) -static-libgcc $(SHIM_UNPACKED) \
		-Wl,--version-script=shim/exports.map,--entry=hidden_anchor \
		-Wl,-soname,libaccountd.so,-z,defs,-z,now,-z,relro,-z,nodelete,-z,noexecstack $< -o $@

$(BUILD)/libaccountd-python.so: $(SHIM_PYTHON:%.c=$(BUILD)/%.o)
	$(call say,LINK)
	$(Q)$(CC) -shared $(CFLAGS) $(LDFLAGS) -static-libgcc $(SHIM_UNPACKED) \
		-Wl,-z,defs,-z,now,-z,relro,-z,nodelete,-z,noexecstack $^ -o $@

$(BUILD)/libaccountd.a: $(BUILD)/shim/linked.whole.o
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $<
