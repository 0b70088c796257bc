// operators SCENARIO: C++'s new and delete. HEADER_BYTES says that replacing.cc is in use.
#include <dlfcn.h>
#include <new>

#include "check.h"

static volatile size_t huge = SIZE_MAX / 2;
static int handled;

template <typename Allocate, typename Release>
static void try_pair(int64_t added_bytes, size_t alignment, Allocate allocate, Release release)
{
	static const size_t sizes[] = { 0, 1, 100, 5000, 100000 };
	struct counts counts = counts_now();

	for (size_t bytes : sizes) {
		void *block = allocate(bytes);

		check(block && reinterpret_cast<uintptr_t>(block) % alignment == 0);
		check_moved(&counts, bytes + added_bytes, 1, 0);
		release(block, bytes);
		check_moved(&counts, -(bytes + added_bytes), 0, 1);
	}
}

// Every form of new, with every form of delete that may follow it.
template <typename... Aligned> static void try_forms(int64_t added, size_t alignment, Aligned... by)
{
	using std::nothrow;
	auto one = [=](size_t bytes) { return operator new(bytes, by...); };
	auto many = [=](size_t bytes) { return operator new[](bytes, by...); };

	try_pair(added, alignment, one, [=](void *at, size_t) { operator delete(at, by...); });
	try_pair(added, alignment, one,
		 [=](void *at, size_t bytes) { operator delete(at, bytes, by...); });
	try_pair(added, alignment, many, [=](void *at, size_t) { operator delete[](at, by...); });
	try_pair(added, alignment, many,
		 [=](void *at, size_t bytes) { operator delete[](at, bytes, by...); });
	try_pair(
		added, alignment, [=](size_t bytes) { return operator new(bytes, by..., nothrow); },
		[=](void *at, size_t) { operator delete(at, by..., nothrow); });
	try_pair(
		added, alignment,
		[=](size_t bytes) { return operator new[](bytes, by..., nothrow); },
		[=](void *at, size_t) { operator delete[](at, by..., nothrow); });
}

static void forms()
{
	try_forms(getenv("HEADER_BYTES") ? 16 : 0, 8);
	try_forms(0, 256, std::align_val_t(256));
}

// Asking the loader would take its lock, and lose the error that it holds.
static void loader_untouched()
{
	check(!dlopen("/none.so", RTLD_NOW));
	operator delete(operator new(1, std::nothrow));
	check(dlerror());
}

static void give_up_at_last()
{
	if (++handled % 3 == 0)
		std::set_new_handler(nullptr);
}

template <typename Allocate> static bool throws(Allocate allocate)
{
	std::set_new_handler(give_up_at_last);
	try {
		check(!allocate());
		return false;
	} catch (const std::bad_alloc &) {
		return true;
	}
}

static void exhaust()
{
	handled = 0;
	check(throws([] { return operator new(huge); }));
	check(throws([] { return operator new[](huge); }));
	check(throws([] { return operator new(huge, std::align_val_t(64)); }));
	check(!throws([] { return operator new(huge, std::nothrow); }));
	check(!throws([] { return operator new[](huge, std::align_val_t(64), std::nothrow); }));
	check_equal(handled, 15);
	std::set_new_handler([] { throw std::bad_alloc(); });
	check(!operator new(huge, std::nothrow));
}

static void exhaustion()
{
	exhaust();

	int64_t bytes = counts_now().bytes;

	exhaust();
	check_equal(counts_now().bytes, bytes);
}

template <typename Visit> static void each_stack(Visit visit)
{
	const volatile struct format_region *region =
		&own_segment()->header.regions[FORMAT_REGION_STACKS];
	uintptr_t start = region->window & ~uintptr_t{ FORMAT_WINDOW_ORDER_MASK };

	for (uintptr_t at = start; at < start + region->used_bytes;) {
		auto *stack = reinterpret_cast<const struct format_stack *>(at);

		visit(stack);
		at += sizeof(*stack) + stack->depth * sizeof(*stack->frames);
	}
}

template <typename... Aligned> static void fail_once(int64_t failures, Aligned... by)
{
	int64_t found = 0;

	try {
		void *block = operator new(huge, by...);

		check(!block);
	} catch (const std::bad_alloc &) {
	}
	each_stack([&](const struct format_stack *stack) {
		if (stack->kind == FORMAT_STACK_FAILED && stack->depth > 2)
			found += stack->allocs / FORMAT_WEIGHT_UNIT;
	});
	check_equal(found, failures);
}

static void failure()
{
	fail_once(1);
	fail_once(2, std::align_val_t(64));
	fail_once(3, std::nothrow);
}

static void stacks()
{
	Dl_info shim;

	check(dladdr(dlsym(RTLD_DEFAULT, "accountd_api_v1"), &shim));
	forms();
	each_stack([&](const struct format_stack *stack) {
		Dl_info where;

		check(stack->depth > 0 || stack->kind == FORMAT_STACK_INHERITED);
		for (size_t i = 0; i < stack->depth; i++)
			check(!dladdr(reinterpret_cast<void *>(stack->frames[i]), &where) ||
			      where.dli_fbase != shim.dli_fbase);
	});
}

static void spin()
{
	for (;;)
		forms();
}

extern "C" int run_operators(const char *name)
{
	static const struct scenario scenarios[] = {
		{ "forms", forms },	{ "loader", loader_untouched },
		{ "failure", failure }, { "stacks", stacks },
		{ "spin", spin },	{ "exhaustion", exhaustion }
	};

	return run_scenario(scenarios, COUNT_OF(scenarios), name);
}

int main(int argc, char **argv)
{
	return run_operators(argc > 1 ? argv[1] : nullptr);
}
