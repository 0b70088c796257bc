/* calls SCENARIO: the edges of the allocator's arithmetic, and pointers from elsewhere. */
#include <dlfcn.h>
#include <malloc.h>

#include "check.h"

void *__libc_malloc(size_t bytes);
void __libc_free(void *block);

static volatile size_t huge = SIZE_MAX / 2 + 2;

/* A function of the allocator's, as a caller that goes around the shim has it. */
static void *unseen(const char *name)
{
	Dl_info where;

	check(dladdr((void *)own_segment()->header.next_malloc, &where));
	if (strstr(where.dli_fname, "/libc.so"))
		return strcmp(name, "free") == 0 ? (void *)__libc_free : (void *)__libc_malloc;
	return dlsym(dlopen(where.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

static void zero(void)
{
	struct counts counts = counts_now();
	void *block = malloc(0);

	check(block);
	check_moved(&counts, 0, 1, 0);
	free(block);
	free(NULL);
	check_moved(&counts, 0, 0, 1);
	check(!realloc(malloc(100), 0));
	check_moved(&counts, 0, 1, 1);
}

static void failure(void)
{
	struct counts counts = counts_now();
	char *block = strdup("kept");
	void *aligned = NULL;

	check_moved(&counts, 5, 1, 0);
	check(!malloc(huge) && !calloc(huge, 2) && !reallocarray(block, huge, 2));
	check(!realloc(block, huge) && !aligned_alloc(64, huge));
	check_equal(posix_memalign(&aligned, 3, 8), EINVAL);
	check_moved(&counts, 0, 0, 0);
	check_equal(strcmp(block, "kept"), 0);
	free(block);
	check_moved(&counts, -5, 0, 1);
}

static void over_4_gib(void)
{
	const int64_t bytes = (INT64_C(1) << 32) + 12345;
	struct counts counts = counts_now();
	void *block = malloc(bytes);

	check(block);
	check_moved(&counts, bytes, 1, 0);
	block = realloc(block, bytes - 1000);
	check_moved(&counts, -1000, 1, 1);
	free(block);
	check_moved(&counts, 1000 - bytes, 0, 1);
}

static void unseen_allocation(void)
{
	void *(*real_malloc)(size_t) = unseen("malloc");
	struct counts counts = counts_now();

	for (size_t bytes = 1; bytes < 1 << 20; bytes *= 3) {
		free(real_malloc(bytes));
		counts.unknown_frees++;
		check_moved(&counts, 0, 0, 0);

		void *adopted = realloc(real_malloc(bytes), 77);

		counts.unknown_frees++;
		check_moved(&counts, 77, 1, 0);
		free(adopted);
		check_moved(&counts, -77, 0, 1);
	}
}

static void unseen_free(void)
{
	void (*real_free)(void *) = unseen("free");
	struct counts counts = counts_now();

	for (size_t bytes = 20; bytes < 10000; bytes *= 3) {
		void *block = malloc(bytes);

		real_free(block);
		check(malloc(bytes - 1) == block);
		check_moved(&counts, bytes - 1, 2, 1);
	}
}

/* For glibc, which gives these blocks from the top of its heap, one after another. */
static void coarse_cells(void)
{
	void *(*real_malloc)(size_t) = unseen("malloc");
	void (*real_free)(void *) = unseen("free");
	char *top = real_malloc(20000);

	/* The next block begins early in a cell's 8 KiB, so the one after it shares that cell. */
	check(realloc(top, 24576 - (uintptr_t)top % 8192) == top);

	struct counts counts = counts_now();
	char *first = real_malloc(3000), *second = malloc(20000);

	check_equal((uintptr_t)first / 8192, (uintptr_t)second / 8192);
	free(first);
	counts.unknown_frees++;
	check_moved(&counts, 20000, 1, 0);
	free(second);
	check_moved(&counts, -20000, 0, 1);

	/* A block that was freed unseen gives way, and a live one at its address stays. */
	check(malloc(30000) == first);
	real_free(first);
	check(malloc(3000) == first && malloc(20000) == second);
	check_moved(&counts, 23000, 3, 1);
	real_free(second);
	check(malloc(65535) == second);
	check_moved(&counts, 45535, 1, 1);
	free(first);
	free(second);
	check_moved(&counts, -68535, 0, 2);
}

/* Under jemalloc this block is glibc's, and only glibc can free it. */
static void two_allocators(void)
{
	struct counts counts = counts_now();
	void *paged = pvalloc(100);

	check(paged);
	__libc_free(__libc_malloc(100));
	check_moved(&counts, 100, 1, 0);
}

static void *passed;

/* With no cache of its own for this size, a freed address goes straight to the other thread. */
static void *swap_blocks(void *unused)
{
	for (int i = 0; i < 50000; i++)
		free(__atomic_exchange_n(&passed, realloc(malloc(1500 + i % 8), 3000),
					 __ATOMIC_ACQ_REL));
	return unused;
}

static void other_thread(void)
{
	mallopt(M_ARENA_MAX, 1);
	pthread_join(start_thread(swap_blocks, NULL), NULL);

	struct counts counts = counts_now();
	pthread_t thread = start_thread(swap_blocks, NULL);

	swap_blocks(NULL);
	pthread_join(thread, NULL);
	check_moved(&counts, 0, 200000, 200000);
}

/* Prints all that a program can see of the allocator, to compare with and without the shim. */
static void contract(void)
{
	static const size_t sizes[] = { 0, 1, 8, 24, 25, 128, 1024, 4096, 20000, 100000 };

	printf("%s\n", dlerror() ? "an error is pending" : "no error is pending");
	for (size_t i = 0; i < 100 * COUNT_OF(sizes); i++) {
		size_t bytes = sizes[i % COUNT_OF(sizes)];

		errno = EDOM;

		void *blocks[] = { malloc(bytes), calloc(bytes, 1), realloc(malloc(8), bytes + 1),
				   memalign(256, bytes) };

		for (size_t j = 0; j < COUNT_OF(blocks); j++) {
			printf("%zu %d %d\n", malloc_usable_size(blocks[j]),
			       (uintptr_t)blocks[j] % (j == 3 ? 256 : 8) == 0, errno);
			free(blocks[j]);
		}
	}
	errno = 0;
	printf("%d", !malloc(huge));
	printf(" %d\n", errno);
	errno = 0;
	printf("%d", !reallocarray(NULL, huge, 2));
	printf(" %d\n", errno);
	printf("%d %d\n", !dlsym(RTLD_DEFAULT, "nallocx"), !dlsym(RTLD_DEFAULT, "mallctl"));
	printf("descriptor %d\n", dup(STDOUT_FILENO));
	fflush(stdout);
}

static void descriptors(void)
{
	struct counts counts = counts_now();
	int out = dup2(STDOUT_FILENO, 200), ends[2];

	for (int fd = 0; fd < 1024; fd++) {
		if (fd != 200)
			close(fd);
	}
	check(pipe2(ends, O_NONBLOCK) == 0);
	for (int fd = 2; fd < 64; fd++)
		dup2(ends[1], fd);
	for (int i = 0; i < 100; i++)
		check(malloc(100000));

	pid_t child = fork();

	if (child == 0)
		_exit(own_segment()->header.pid != getpid());
	check_child(child);

	ssize_t written = read(ends[0], &(char){ 0 }, 1);

	dup2(out, STDOUT_FILENO);
	check_equal(written, -1);
	check_moved(&counts, 100 * 100000, 100, 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "zero", zero },
		{ "failure", failure },
		{ "over-4-gib", over_4_gib },
		{ "unseen-allocation", unseen_allocation },
		{ "unseen-free", unseen_free },
		{ "coarse-cells", coarse_cells },
		{ "two-allocators", two_allocators },
		{ "other-thread", other_thread },
		{ "contract", contract },
		{ "descriptors", descriptors },
	};

	return run_scenario(scenarios, COUNT_OF(scenarios), argc > 1 ? argv[1] : NULL);
}
