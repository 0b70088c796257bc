/* Residency in this very process, whose touched pages are known, by both of the kernel's ways. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "census/old_kernel.h"
#include "sources/residency.h"

enum { PAGE = RESIDENCY_PAGE_BYTES, PAGES = 6000, BYTES = PAGES * PAGE };

struct scene {
	struct target *target;
	struct residency *residency;
	volatile char *memory;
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
	scene->memory = memory;
	scene->start = (uintptr_t)memory;
	for (size_t i = 0; i < PAGES; i++) {
		int use = g_rand_int_range(random, 0, 3);

		scene->written[i] = use == 0;
		if (use == 0)
			scene->memory[i * PAGE] = 1;
		if (use == 1)
			(void)scene->memory[i * PAGE];
	}
	return target_open(getpid(), &scene->target) ||
	       residency_open(scene->target, &scene->residency);
}

static int tear_down(void **state)
{
	struct scene *scene = *state;

	munmap((void *)scene->memory, BYTES);
	residency_close(scene->residency);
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

	assert_int_equal(residency_scan(scene->residency, scene->start, scene->start + BYTES,
					note_run, scene),
			 0);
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
		assert_int_equal(
			residency_count(scene->residency, scene->start + from, scene->start + to),
			expected);
	}
	assert_int_equal(residency_check(scene->residency), 0);
}

static void a_read_refuses_a_page_that_is_not_resident(void **state)
{
	struct scene *scene = *state;

	for (size_t i = 0; i < 30; i++) {
		char byte = 0;

		assert_int_equal(
			residency_read(scene->residency, scene->start + i * PAGE, &byte, 1),
			scene->written[i]);
		assert_int_equal(byte, scene->written[i]);
	}
}

static void pages_shared_with_a_child_count_until_it_ends(void **state)
{
	struct scene *scene = *state;
	struct residency *residency;
	struct target *child;
	int64_t written = 0;
	pid_t pid = fork();

	if (!pid)
		_exit(pause());
	for (size_t i = 0; i < PAGES; i++)
		written += scene->written[i] * PAGE;
	assert_int_equal(target_open(pid, &child), 0);
	assert_int_equal(residency_open(child, &residency), 0);

	int64_t counted = residency_count(residency, scene->start, scene->start + BYTES);

	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	assert_true(counted >= written);
	assert_int_equal(residency_check(residency), -ESRCH);
	residency_close(residency);
	target_unref(child);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_scan_visits_the_written_pages_alone),
		TEST(a_count_is_exact_to_the_byte),
		TEST(a_read_refuses_a_page_that_is_not_resident),
		TEST(pages_shared_with_a_child_count_until_it_ends),
	};

	return cmocka_run_group_tests_name("PAGEMAP_SCAN", tests, NULL, NULL) ||
	       refuse_pagemap_scan() || cmocka_run_group_tests_name("pagemap", tests, NULL, NULL);
}
