/* startup: allocates before any constructor has run. It is not PIE, and takes malloc's address. */
#include <locale.h>

#include "check.h"

static void *(*volatile allocate)(size_t bytes);
static char *first;
static locale_t locale;

static void before_libc(void)
{
	/* The first allocation comes from inside the locale's lock. */
	locale = newlocale(LC_ALL_MASK, "C.UTF-8", NULL);
	allocate = malloc;
	first = allocate(111);
}

__attribute__((section(".preinit_array"), used)) static void (*const early)(void) = before_libc;

int main(void)
{
	struct counts counts = counts_now();
	void *block = calloc(10, 10);

	check_moved(&counts, 100, 1, 0);
	block = realloc(block, 5000);
	check_moved(&counts, 4900, 1, 1);
	free(block);
	free(realloc(first, 222));
	check_moved(&counts, -5111, 1, 3);
	check(strerror(ENOENT) && setlocale(LC_ALL, "C") && locale);
	freelocale(locale);
	printf("ok %lld %d\n", (long long)own_segment()->header.sample_bytes,
	       !!(own_segment()->header.flags & FORMAT_BYPASSED));
	return 0;
}
