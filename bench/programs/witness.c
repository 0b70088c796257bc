/*
 * witness: preloaded into every program measured, it finds out at exit what really served malloc.
 *
 * It wraps nothing. It allocates one block, sees whose books moved, and appends a line of JSON to
 * the file that BENCH_WITNESS names.
 */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "accountd.h"

/* So large that light mode is sure to sample it. */
enum { PROBE_BYTES = 16 << 20 };

struct books {
	size_t glibc_bytes;
	size_t jemalloc_bytes;
	size_t shim_bytes;
};

/* Leaves the value alone where there is no jemalloc. */
static void ask_jemalloc(const char *name, void *value, size_t bytes)
{
	int (*mallctl)(const char *, void *, size_t *, void *, size_t) =
		dlsym(RTLD_DEFAULT, "mallctl");

	if (mallctl)
		mallctl(name, value, &bytes, NULL, 0);
}

static struct books read_books(void)
{
	struct mallinfo2 glibc = mallinfo2();
	struct books books = { .glibc_bytes = glibc.uordblks + glibc.hblkhd,
			       .shim_bytes = accountd_balance() };

	ask_jemalloc("thread.allocated", &books.jemalloc_bytes, sizeof(books.jemalloc_bytes));
	return books;
}

static bool moved(size_t before_bytes, size_t after_bytes)
{
	return after_bytes > before_bytes + PROBE_BYTES / 2;
}

/* Not getrusage(), whose peak includes the image before the exec. */
static long peak_rss_bytes(void)
{
	static const char field[] = "VmHWM:";
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];
	long kib = 0;

	if (!status)
		return 0;
	while (fgets(line, sizeof(line), status)) {
		if (strncmp(line, field, strlen(field)) == 0)
			kib = strtol(line + strlen(field), NULL, 10);
	}
	fclose(status);
	return kib * 1024;
}

static void testify(FILE *out)
{
	long peak_bytes = peak_rss_bytes();
	struct books before = read_books();
	void *block = malloc(PROBE_BYTES);
	struct books after = read_books();
	const char *allocator = "unknown";
	bool profiled = false;
	Dl_info entry = { .dli_fname = "" };

	free(block);
	if (moved(before.jemalloc_bytes, after.jemalloc_bytes))
		allocator = "jemalloc";
	else if (moved(before.glibc_bytes, after.glibc_bytes))
		allocator = "glibc";
	ask_jemalloc("prof.active", &profiled, sizeof(profiled));
	dladdr(dlsym(RTLD_DEFAULT, "malloc"), &entry);
	fprintf(out,
		"{\"program\": \"%s\", \"allocator\": \"%s\", \"entry\": \"%s\", \"counted\": %d, "
		"\"light\": %d, \"profiled\": %d, \"peak_rss_bytes\": %ld}\n",
		program_invocation_short_name, allocator, basename(entry.dli_fname),
		moved(before.shim_bytes, after.shim_bytes),
		accountd_light_found && accountd_light_found->is_on(), profiled, peak_bytes);
}

__attribute__((destructor)) static void at_exit(void)
{
	const char *path = getenv("BENCH_WITNESS");
	FILE *out = path ? fopen(path, "ae") : NULL;

	if (out) {
		testify(out);
		fclose(out);
	}
}
