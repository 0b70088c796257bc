/* Residency in this very process, whose touched pages are known, by both of the kernel's ways. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "census/old_kernel.h"
#include "target/memory.h"
#include "target/rollup.h"

enum { PAGES = 6000 };
#define PAGE getpagesize()
#define BYTES ((int64_t)PAGES * PAGE)

struct scene {
	struct target *target;
	struct memory *memory;
	volatile char *bytes;
	uint64_t start;
	bool written[PAGES];
	bool visited[PAGES];
};

/* A third of the pages are written, a third only read, which maps the zero page, a third left. */
static int set_up(void **state)
{
	struct scene *scene = *state = g_new0(struct scene, 1);
	g_autoptr(GRand) random = g_rand_new_with_seed(7);
	void *memory =
		mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	/* This also keeps the mapping from merging with a neighbour. */
	madvise(memory, BYTES, MADV_NOHUGEPAGE);
	scene->bytes = memory;
	scene->start = (uintptr_t)memory;
	for (size_t i = 0; i < PAGES; i++) {
		int use = g_rand_int_range(random, 0, 3);

		scene->written[i] = use == 0;
		if (use == 0)
			scene->bytes[i * PAGE] = 1;
		if (use == 1)
			(void)scene->bytes[i * PAGE];
	}
	return target_open(getpid(), &scene->target) ||
	       memory_open(scene->target, NULL, &scene->memory);
}

static int tear_down(void **state)
{
	struct scene *scene = *state;

	munmap((void *)scene->bytes, BYTES);
	memory_close(scene->memory);
	target_unref(scene->target);
	g_free(scene);
	return 0;
}

static void note_run(void *context, uint64_t start, uint64_t end)
{
	struct scene *scene = context;

	for (size_t i = (start - scene->start) / PAGE; i < (end - scene->start) / PAGE; i++) {
		assert_false(scene->visited[i]);
		scene->visited[i] = true;
	}
}

static void a_scan_visits_the_written_pages_alone(void **state)
{
	struct scene *scene = *state;

	memory_scan(scene->memory, scene->start, scene->start + BYTES, PAGES_ANONYMOUS, note_run,
		    scene);
	assert_int_equal(memory_check(scene->memory), 0);
	assert_memory_equal(scene->visited, scene->written, PAGES);
}

static void a_count_is_exact_to_the_byte(void **state)
{
	struct scene *scene = *state;
	g_autoptr(GRand) random = g_rand_new_with_seed(11);

	for (int round = 0; round < 50; round++) {
		int64_t from = g_rand_int_range(random, 0, BYTES);
		int64_t to = g_rand_int_range(random, from, round % 2 ? BYTES : from + 1) + 1;
		int64_t expected = 0;

		for (int64_t i = from / PAGE; i * PAGE < to; i++)
			expected +=
				scene->written[i] * (MIN(to, (i + 1) * PAGE) - MAX(from, i * PAGE));
		assert_int_equal(memory_resident_bytes(scene->memory, scene->start + from,
						       scene->start + to),
				 expected);
	}
	assert_int_equal(memory_check(scene->memory), 0);
}

static void a_read_refuses_a_page_that_is_not_resident(void **state)
{
	struct scene *scene = *state;

	for (size_t i = 0; i < 30; i++) {
		char byte = 0;

		assert_int_equal(memory_read(scene->memory, scene->start + i * PAGE, &byte, 1),
				 scene->written[i]);
		assert_int_equal(byte, scene->written[i]);
	}
}

static void pages_shared_with_a_child_count_until_it_ends(void **state)
{
	struct scene *scene = *state;
	struct memory *memory;
	struct target *child;
	int64_t written = 0;
	pid_t pid = fork();

	if (!pid)
		_exit(pause());
	for (size_t i = 0; i < PAGES; i++)
		written += scene->written[i] * PAGE;
	assert_int_equal(target_open(pid, &child), 0);
	assert_int_equal(memory_open(child, NULL, &memory), 0);

	int64_t counted = memory_resident_bytes(memory, scene->start, scene->start + BYTES);

	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	assert_true(counted >= written);
	assert_int_equal(memory_check(memory), -ESRCH);
	memory_close(memory);
	target_unref(child);
}

static int64_t rollup_bytes(const char *rollup, const char *name)
{
	return strtoll(strstr(rollup, name) + strlen(name), NULL, 10) * 1024;
}

static bool totals_match_the_rollup(const struct target *target)
{
	g_autofree char *rollup = NULL;
	struct rollup totals;
	int err = rollup_scan_pagemap(target, &totals);

	if (err)
		return err == -ENOTTY;
	assert_int_equal(target_read_proc(target, "smaps_rollup", &rollup), 0);
	return totals.anonymous_bytes == rollup_bytes(rollup, "\nAnonymous:") &&
	       totals.anonymous_bytes + totals.file_bytes == rollup_bytes(rollup, "\nRss:") &&
	       totals.huge_page_bytes == rollup_bytes(rollup, "\nAnonHugePages:");
}

static void totals_are_those_of_the_rollup(void **state)
{
	enum { HUGE_BYTES = 8 << 20 };
	void *huge =
		mmap(NULL, HUGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct target *child;
	bool matched = false;

	(void)state;
	madvise(huge, HUGE_BYTES, MADV_HUGEPAGE);
	memset(huge, 1, HUGE_BYTES);

	pid_t pid = fork();

	if (!pid)
		_exit(pause());
	assert_int_equal(target_open(pid, &child), 0);
	/* The child touches pages until it pauses, and the kernel may move them at any time. */
	for (int try = 0; try < 1000 && !(matched = totals_match_the_rollup(child)); try++)
		g_usleep(10000);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	target_unref(child);
	munmap(huge, HUGE_BYTES);
	assert_true(matched);
}

static void a_large_process_keeps_its_lazily_freed_pages(void **state)
{
	enum { LARGE_BYTES = 160 << 20, LAZY_BYTES = 16 << 20 };
	struct scene *scene = *state;
	void *large = mmap(NULL, LARGE_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	struct rollup rollup;

	/* The second of each pair may go by what the first saw. */
	for (int round = 0; round < 4; round++) {
		if (round == 2)
			assert_int_equal(madvise(large, LAZY_BYTES, MADV_FREE), 0);
		assert_int_equal(rollup_read(scene->target, &rollup), 0);
		assert_true(rollup.anonymous_bytes >= LARGE_BYTES && rollup.file_bytes >= 0);
		assert_int_equal(rollup.lazy_free_bytes > LAZY_BYTES / 2, round >= 2);
	}
	munmap(large, LARGE_BYTES);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_scan_visits_the_written_pages_alone),
		TEST(a_count_is_exact_to_the_byte),
		TEST(a_read_refuses_a_page_that_is_not_resident),
		TEST(pages_shared_with_a_child_count_until_it_ends),
		TEST(totals_are_those_of_the_rollup),
		TEST(a_large_process_keeps_its_lazily_freed_pages),
	};

	return cmocka_run_group_tests_name("PAGEMAP_SCAN", tests, NULL, NULL) ||
	       refuse_pagemap_scan() || cmocka_run_group_tests_name("pagemap", tests, NULL, NULL);
}
