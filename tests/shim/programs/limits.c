/* limits SCENARIO: the shim under the limits and filters that a program sets on itself. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "accountd.h"
#include "check.h"

enum { BLOCKS = 40000, BLOCK_BYTES = 500 };

static void *blocks[BLOCKS];

static void fill(void)
{
	for (size_t i = 0; i < BLOCKS; i++)
		check(blocks[i] = malloc(BLOCK_BYTES));
}

static void empty(void)
{
	for (size_t i = 0; i < BLOCKS; i++)
		free(blocks[i]);
}

static void limit(int resource, rlim_t value)
{
	check_equal(setrlimit(resource, &(struct rlimit){ value, value }), 0);
}

static int64_t status_kib(const char *field)
{
	static char status[4096];
	int fd = open("/proc/self/status", O_RDONLY);

	check(read(fd, status, sizeof(status) - 1) > 0);
	close(fd);
	return strtoll(strstr(status, field) + strlen(field), NULL, 10);
}

/* The allocator has room that it mapped earlier, and the shim can map nothing. */
static void address_space(void)
{
	own_segment();
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, 1 << 30);
	for (int i = 0; i < 64; i++)
		blocks[i] = malloc(1 << 20);
	for (int i = 0; i < 64; i++)
		free(blocks[i]);

	struct counts before = counts_now();
	int64_t made = 0;

	limit(RLIMIT_AS, status_kib("VmSize:") * 1024);
	while (made < BLOCKS && (blocks[made] = malloc(BLOCK_BYTES)))
		made++;

	int64_t lost = counts_now().untracked;

	check(lost > 0);
	check_equal(counts_now().bytes - before.bytes, (made - lost) * BLOCK_BYTES);
	empty();
	check_equal(counts_now().bytes, before.bytes);
	check_equal(counts_now().unknown_frees - before.unknown_frees, lost);
}

/* With no segment to show it in, the balance is still kept. */
static void try_child_without_page(void)
{
	struct counts counts = counts_now();
	pid_t child = fork();

	if (child == 0) {
		fill();
		accountd_mark("unseen");
		check(llabs((int64_t)accountd_balance() - counts.bytes - BLOCKS * BLOCK_BYTES) <
		      65536);
		_exit(0);
	}
	check_child(child);
	check_moved(&counts, 0, 0, 0);
}

static void file_size(void)
{
	limit(RLIMIT_FSIZE, 0);
	try_child_without_page();
}

static void no_descriptor(void)
{
	own_segment();
	limit(RLIMIT_NOFILE, 3);
	try_child_without_page();
}

/* Prints its RSS, to compare with and without the shim. */
static int locked(void)
{
	struct counts counts = own_segment() ? counts_now() : (struct counts){ 0 };

	check_equal(mlockall(MCL_CURRENT | MCL_FUTURE), 0);
	fill();
	if (own_segment())
		check_moved(&counts, BLOCKS * BLOCK_BYTES, BLOCKS, 0);
	printf("%lld\n", (long long)status_kib("VmRSS:"));
	return 0;
}

/* Gives one answer to the calls that are listed, and another to the rest. */
static void set_filter(const int *numbers, size_t count, uint32_t listed, uint32_t others)
{
	struct sock_filter code[32] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
						 offsetof(struct seccomp_data, nr)) };

	for (size_t i = 0; i < count; i++)
		code[1 + i] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, numbers[i], count - i, 0);
	code[1 + count] = (struct sock_filter)BPF_STMT(BPF_RET, others);
	code[2 + count] = (struct sock_filter)BPF_STMT(BPF_RET, listed);
	check_equal(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), 0);
	check_equal(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
			    &(struct sock_fprog){ count + 3, code }),
		    0);
}

static void *stay(void *barrier)
{
	free(malloc(1));
	pthread_barrier_wait(barrier);
	pause();
	return NULL;
}

/* From glibc 2.41, fork() blocks signals. */
#define SYS_FOR_FORK (__GLIBC_PREREQ(2, 41) ? SYS_rt_sigprocmask : SYS_clone)

/* The filter kills for any call that the allocator and fork() would not make themselves. */
static void killing_filter(void)
{
	static const int allowed[] = {
		SYS_mmap,  SYS_munmap, SYS_mprotect,	    SYS_mremap,	       SYS_madvise,
		SYS_brk,   SYS_write,  SYS_exit_group,	    SYS_clock_gettime, SYS_getrandom,
		SYS_clone, SYS_wait4,  SYS_set_robust_list, SYS_FOR_FORK
	};
	pthread_barrier_t barrier;

	pthread_barrier_init(&barrier, NULL, 2);
	start_thread(stay, &barrier);
	pthread_barrier_wait(&barrier);

	struct counts counts = counts_now();

	set_filter(allowed, COUNT_OF(allowed), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
	fill();
	check_moved(&counts, BLOCKS * BLOCK_BYTES, BLOCKS, 0);
	empty();
	malloc_trim(0);
	check_moved(&counts, -BLOCKS * BLOCK_BYTES, 0, BLOCKS);
	try_child_without_page();
}

static void spawn_under_filter(void)
{
	static const int fatal[] = { SYS_socket };
	pid_t child;

	set_filter(fatal, COUNT_OF(fatal), SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
	check_equal(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){ (char *)"true", NULL },
				(char *[]){ NULL }),
		    0);
	check_child(child);
	check(own_segment()->header.lost_handoffs > 0);
}

static void refusing_filter(void)
{
	static const int refused[] = { SYS_memfd_create, SYS_membarrier, SYS_socket, SYS_munlock };

	set_filter(refused, COUNT_OF(refused), SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
	try_child_without_page();
}

/* The allocator is first given all the memory that it will need, as it can ask for no more. */
static void work_strictly(bool by_syscall)
{
	mallopt(M_TRIM_THRESHOLD, 1 << 30);
	for (size_t i = 0; i < 200; i++)
		free(malloc(100));

	struct counts counts = counts_now();

	check_equal(by_syscall ? syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, NULL)
			       : prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT),
		    0);
	for (size_t i = 0; i < 100000; i++)
		free(malloc(100));
	accountd_mark("strict");
	check_moved(&counts, 0, 100000, 100000);
	syscall(SYS_exit, write(STDOUT_FILENO, "ok\n", 3) != 3);
}

static void strict(void)
{
	work_strictly(false);
}

static void strict_by_syscall(void)
{
	work_strictly(true);
}

static void *work_strictly_in_thread(void *unused)
{
	work_strictly(false);
	return unused;
}

/* Strict mode holds for one thread, so the shim can still map memory in the others. */
static void strict_thread(void)
{
	pthread_join(start_thread(work_strictly_in_thread, NULL), NULL);

	struct counts counts = counts_now();

	fill();
	check_moved(&counts, BLOCKS * BLOCK_BYTES, BLOCKS, 0);
}

static void no_cycle_counter(void)
{
	struct counts counts = counts_now();

	prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
	for (size_t i = 0; i < 100000; i++)
		free(malloc(100));
	check_moved(&counts, 0, 100000, 100000);
}

/* Prints what the blocks add to RSS. */
static int untouched(size_t bytes)
{
	int64_t before = status_kib("RssAnon:");

	for (size_t i = 0; i < 10000; i++)
		check(blocks[i] = malloc(bytes));
	printf("%lld\n", (long long)(status_kib("RssAnon:") - before));
	return 0;
}

__attribute__((noinline)) static void trim_often(void)
{
	for (int i = 0; i < 100; i++) {
		free(malloc(BLOCK_BYTES));
		malloc_trim(0);
	}
}

static void trims(void)
{
	fill();
	trim_often();
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "address-space", address_space },
		{ "file-size", file_size },
		{ "no-descriptor", no_descriptor },
		{ "killing-filter", killing_filter },
		{ "refusing-filter", refusing_filter },
		{ "spawn", spawn_under_filter },
		{ "strict", strict },
		{ "strict-by-syscall", strict_by_syscall },
		{ "strict-thread", strict_thread },
		{ "no-cycle-counter", no_cycle_counter },
		{ "trims", trims },
	};

	if (argc > 1 && strcmp(argv[1], "locked") == 0)
		return locked();
	if (argc > 2 && strcmp(argv[1], "untouched") == 0)
		return untouched(strtoul(argv[2], NULL, 10));
	return run_scenario(scenarios, COUNT_OF(scenarios), argc > 1 ? argv[1] : NULL);
}
