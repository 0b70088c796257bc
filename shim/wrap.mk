# For a static jemalloc with prefix P: wrap/P.o holds the wrappers, and wrap/P.flags the linker's
# flags. `make` builds those of WRAP_PREFIXES; any other is made by name.

WRAP_PREFIXES ?= je_ _rjem_
WRAP_FILES := $(foreach prefix,$(WRAP_PREFIXES),$(addprefix $(BUILD)/wrap/$(prefix),.o .flags))
WRAP_SOURCE := shim/wrap/jemalloc.c
NM ?= nm

all: $(WRAP_FILES)

wrap_compile = $(CC) $(C_DIALECT) -Ishim -DACCOUNTD_WRAP_PREFIX=$* $(CPPFLAGS) $(WARNINGS) $(CFLAGS) \
	-fPIC -c $< -o $@

$(BUILD)/wrap/%.o: $(WRAP_SOURCE) shim/accountd.h
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(wrap_compile) -DACCOUNTD_LINKED

# Read from the object, so that no wrapper can lack its flag.
$(BUILD)/wrap/%.flags: $(BUILD)/wrap/%.o
	$(call say,GEN)
	$(Q)$(NM) --defined-only $< | sed -n 's/.* T __wrap_/-Wl,--wrap=/p' >$@ && test -s $@

tidy/$(WRAP_SOURCE): TIDY_FLAGS = $(C_DIALECT) -Ishim -DACCOUNTD_WRAP_PREFIX=je_ -DACCOUNTD_LINKED
