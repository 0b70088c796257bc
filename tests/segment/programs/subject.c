/* subject SCENARIO [COUNT [BYTES]]: does one thing, and waits for a line each time that it says so.
 */
#include <dlfcn.h>
#include <malloc.h>

#include "accountd.h"
#include "layout.h"
#include "shim/programs/check.h"

static long count;
static size_t bytes;

static void wait_here(void)
{
	char line[32];
	int length = snprintf(line, sizeof(line), "%d\n", getpid());

	check(write(STDOUT_FILENO, line, length) == length);
	if (read(STDIN_FILENO, line, 1) != 1)
		_exit(0);
}

/* The blocks themselves form the list, so that the heap holds nothing else. */
static void **keep(long blocks, size_t each_bytes)
{
	void **first = NULL;

	while (blocks-- > 0) {
		void **block = malloc(each_bytes);

		*block = first;
		first = block;
	}
	return first;
}

static void fill_and_trim(void)
{
	void **block = keep(count, bytes);

	wait_here();
	for (void **next; block; block = next) {
		next = *block;
		free(block);
	}

	int (*mallctl)(const char *, void *, size_t *, void *, size_t) =
		dlsym(RTLD_DEFAULT, "mallctl");

	if (mallctl)
		mallctl("arena.4096.purge", NULL, NULL, NULL, 0);
	else
		malloc_trim(0);
}

/* A table of count full zones, whose leaves all share their cells; with bytes, in the right places.
 */
static void forged(void)
{
	static char cells[1 << 20];
	struct layout_root *root = (void *)own_segment()->header.table_address;

	for (long zone = 1; zone <= count; zone++) {
		struct layout_leaf *leaves = calloc(LAYOUT_LEAVES, sizeof(*leaves));

		for (long i = 0; i < LAYOUT_LEAVES; i++)
			leaves[i] = (struct layout_leaf){ .cells = cells,
							  .number = bytes ? zone * LAYOUT_LEAVES + i
									  : 0 };
		root->heap.zones[zone] = leaves;
	}
}

/* Three sites of 32 MB: small blocks, large ones, and ones that went up and down to their size. */
static void mixed(void)
{
	for (int i = 0; i < 320000; i++)
		check(malloc(100));
	for (int i = 0; i < 640; i++)
		check(malloc(50000));
	for (int i = 0; i < 32000; i++)
		check(realloc(realloc(realloc(realloc(malloc(10), 4000), 50), 3000), 1000));
}

static void resized(void)
{
	void *block = malloc(111);

	wait_here();
	check(!realloc(block, SIZE_MAX / 2));
	check(realloc(block, 222222));
}

static void extremes(void)
{
	check(malloc(1 << 30));
	check(malloc((1 << 30) - 1));
	check(!malloc(SIZE_MAX / 2));
}

static void forked(void)
{
	void **inherited = keep(1000, 100);

	if (fork() > 0) {
		wait(NULL);
		_exit(0);
	}
	free(inherited);
	check(malloc(77));
}

/* The child has made no call at first, so it still maps its parent's segment. */
static void forked_quietly(void)
{
	if (_Fork() > 0) {
		wait(NULL);
		_exit(0);
	}
	wait_here();
	check(malloc(77));
}

static void *grow_and_shrink(void *pool)
{
	for (int i = 0; i < 20000; i++) {
		accountd_pool_grow(pool, 3);
		accountd_pool_shrink(pool, 2);
	}
	return NULL;
}

static void pools(void)
{
	struct accountd_pool *shared = accountd_pool_open("shared", 0);
	struct accountd_pool *abused = accountd_pool_open("bad\n\033[1m", 100);
	pthread_t thread = start_thread(grow_and_shrink, shared);

	grow_and_shrink(shared);
	pthread_join(thread, NULL);
	accountd_pool_grow(abused, 150);
	accountd_pool_shrink(abused, 200);
	accountd_pool_grow(abused, 5);
	for (int i = 0; i < 1000; i++)
		accountd_pool_close(accountd_pool_open("brief", 0));
	for (int i = 0; i < 300; i++)
		accountd_pool_grow(accountd_pool_open("many", 10), 1);
	accountd_pool_close(NULL);
}

static void marks(void)
{
	for (long i = 0; i < count; i++) {
		check(malloc(1));
		accountd_mark(i % 2 ? "a label that is longer than the page has room for" : NULL);
	}
}

static void noted(void)
{
	static _Alignas(64) char arena[4096];
	unsigned share = accountd_share_open("arena");
	char *chunk = malloc(1000);
	struct accountd_realloc state;

	check_equal(accountd_share_open("arena"), share);
	accountd_note_alloc(chunk, 1000);
	accountd_note_free(chunk);
	accountd_note_alloc(chunk + 16, 5);
	for (int at = 0; at < 100; at++)
		accountd_share_alloc(share, arena + at, 1);
	accountd_share_free(share, arena + 3);
	accountd_realloc_begin(&state, share, arena + 8);
	accountd_realloc_end(&state, NULL, 9999);
	accountd_realloc_begin(&state, share, arena + 8);
	accountd_realloc_end(&state, arena + 2048, 500);
}

/* What the sample of the segment's format holds. */
static void everything(void)
{
	noted();
	marks();
	accountd_pool_grow(accountd_pool_open("cache", 4096), 1024);
}

static void churn(void)
{
	keep(1000, 1000);
	wait_here();
	for (;;)
		free(realloc(malloc(100), 200));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "fill", fill_and_trim }, { "mixed", mixed },
		{ "resized", resized },	   { "extremes", extremes },
		{ "forked", forked },	   { "forked-quietly", forked_quietly },
		{ "pools", pools },	   { "marks", marks },
		{ "noted", noted },	   { "everything", everything },
		{ "churn", churn },	   { "forged", forged },
	};

	check(argc > 1);
	count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	bytes = argc > 3 ? strtoul(argv[3], NULL, 10) : 0;
	for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
		if (strcmp(argv[1], scenarios[i].name) == 0)
			scenarios[i].run();
	}
	wait_here();
	return 0;
}
