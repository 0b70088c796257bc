// A C++ plug-in for a C host. It is built with a shared runtime, with a static one, and with
// replacing.cc; each scenario but "exact" also runs with no shim.
#include <new>

#include "../programs/check.h"

static volatile size_t huge = SIZE_MAX / 2;

// Through the data's relocations, not the PLT.
static void *(*volatile allocate)(size_t) = operator new;
static void (*volatile release)(void *) = operator delete;

static void exact()
{
	struct counts counts = counts_now();
	void *empty = allocate(0), *aligned = operator new[](100, std::align_val_t(256));

	check_moved(&counts, 100, 2, 0);
	release(empty);
	operator delete[](aligned, std::align_val_t(256));
	check_moved(&counts, -100, 0, 2);
}

// The hooks must be in place before dlopen() returns.
__attribute__((constructor)) static void construct()
{
	if (getenv("EXACT_AT_LOAD"))
		exact();
}

// replacing.cc puts a header before each block, so free() of the block itself would abort.
static void own_new()
{
	char *block = static_cast<char *>(malloc(64));

	release(block + 16);
	free(static_cast<char *>(allocate(64)) - 16);
}

static void throwing()
{
	try {
		operator delete[](operator new[](huge));
		check(false);
	} catch (const std::bad_alloc &) {
		check(!operator new(huge, std::nothrow));
	}
}

extern "C" int run_operators(const char *name)
{
	static const struct scenario scenarios[] = { { "exact", exact },
						     { "own-new", own_new },
						     { "throwing", throwing } };

	return run_scenario(scenarios, COUNT_OF(scenarios), name);
}
