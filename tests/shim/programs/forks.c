/* forks SCENARIO: every way to make a process. A child never writes its parent's segment. */
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>

#include "accountd.h"
#include "check.h"

static bool stop;

/* Frees an inherited block and keeps one of its own. */
static void be_child(void *inherited, int64_t opening_bytes)
{
	free(inherited);
	check(malloc(300000));
	check_equal(own_segment()->header.pid, getpid());
	check_equal(own_segment()->header.inherited_bytes, opening_bytes);
	check_equal(counts_now().bytes, opening_bytes - 1000 + 300000);
	check_equal(counts_now().unknown_frees, 0);
	_exit(0);
}

static void try_fork(pid_t (*make)(void))
{
	void *inherited = malloc(1000);
	struct counts counts = counts_now();
	pid_t child = make();

	if (child == 0)
		be_child(inherited, counts.bytes);
	check_child(child);
	check_moved(&counts, 0, 0, 0);
	check_equal(own_segment()->header.pid, getpid());
}

static pid_t raw_clone(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L);
}

static void plain(void)
{
	try_fork(fork);
}

static void without_handlers(void)
{
	try_fork(_Fork);
}

static void cloned(void)
{
	try_fork(raw_clone);
}

/* The parent moves on at once, and the child must not see that. */
static void racing_parent(void)
{
	for (int i = 0; i < 50; i++) {
		void *inherited = malloc(1000);
		int64_t bytes = counts_now().bytes;
		pid_t child = i % 2 ? fork() : _Fork();

		if (child == 0)
			be_child(inherited, bytes);
		for (int j = 0; j < 200; j++)
			check(malloc(j));
		check_child(child);
	}
}

static void *churn(void *unused)
{
	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED))
		free(malloc(70001));
	return unused;
}

/* At a fork, each of the two other threads either holds its block or does not. */
static void beside_threads(void)
{
	int64_t bytes;
	pthread_t threads[2];

	stop = true;
	for (int run = 0; run < 2; run++) {
		bytes = counts_now().bytes;
		threads[0] = start_thread(churn, NULL);
		threads[1] = start_thread(churn, NULL);
		for (int i = 0; i < 60 * run; i++) {
			pid_t child = fork();

			if (child == 0) {
				int64_t held = counts_now().bytes - bytes;

				check(held == 0 || held == 70001 || held == 2 * 70001);
				free(malloc(70001));
				check_equal(counts_now().bytes, bytes + held);
				_exit(0);
			}
			check_child(child);
		}
		__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
		pthread_join(threads[0], NULL);
		pthread_join(threads[1], NULL);
		stop = false;
	}
	check_equal(counts_now().bytes, bytes);
}

static void keep_1(void)
{
	check(malloc(1));
}

static void keep_20(void)
{
	check(malloc(20));
}

static void keep_300(void)
{
	check(malloc(300));
}

static void handlers(void)
{
	pthread_atfork(keep_1, keep_20, keep_300);

	struct counts counts = counts_now();
	pid_t child = fork();

	if (child == 0) {
		check_equal(counts_now().bytes, counts.bytes + 301);
		_exit(0);
	}
	check_child(child);
	check_moved(&counts, 21, 2, 0);
}

static void sharing_memory(void)
{
	char *const argv[] = { (char *)"true", NULL };
	struct counts counts = counts_now();
	pid_t child = vfork(); /* NOLINT: it is what is being tried */

	if (child == 0) {
		execlp("/nonexistent", "nonexistent", NULL);
		execle("/bin/true", "true", NULL, environ);
		_exit(1);
	}
	check_child(child);
	check_equal(posix_spawnp(&child, "true", NULL, NULL, argv, environ), 0);
	check_child(child);
	check_equal(posix_spawn(NULL, "/nonexistent", NULL, NULL, argv, environ), ENOENT);
	check_moved(&counts, 0, 0, 0);
	check_equal(own_segment()->header.pid, getpid());
}

static void failed_exec(void)
{
	char *const argv[] = { (char *)"none", NULL };
	struct counts counts = counts_now();

	check(execv("/nonexistent", argv) == -1 && errno == ENOENT);
	check(execvp("nonexistent", argv) == -1 && errno == ENOENT);
	check(execve("/etc/passwd", argv, environ) == -1 && errno == EACCES);
	check(execvpe("nonexistent", argv, environ) == -1 && errno == ENOENT);
	check(execl("/nonexistent", "none", "one", NULL) == -1 && errno == ENOENT);
	check(execveat(AT_FDCWD, "/nonexistent", argv, environ, 0) == -1 && errno == ENOENT);
	check(fexecve(999, argv, environ) == -1 && errno == EBADF);
	check(malloc(10));
	check_moved(&counts, 10, 1, 0);
}

/* The middle process makes no call, so the daemon's segment follows on from its grandparent's. */
static void daemonize(void)
{
	void *inherited = malloc(1000);
	int64_t bytes = counts_now().bytes;
	pid_t middle = _Fork();

	if (middle == 0) {
		setsid();

		pid_t daemon = fork();

		if (daemon == 0)
			be_child(inherited, bytes);
		check_child(daemon);
		_exit(0);
	}
	check_child(middle);
	check_equal(counts_now().bytes, bytes);
}

static void pools(void)
{
	struct accountd_pool *pool = accountd_pool_open("pool", 0);

	accountd_pool_grow(pool, 100);
	accountd_mark("parent");

	pid_t child = _Fork();

	if (child == 0) {
		accountd_pool_grow(pool, 20);
		check_equal(own_segment()->pools[0].reserved_bytes, 120);
		check_equal(own_segment()->header.marks, 0);
		_exit(0);
	}
	check_child(child);
	check_equal(own_segment()->pools[0].reserved_bytes, 100);
}

static void *do_nothing(void *unused)
{
	return unused;
}

static void *allocate_once(void *unused)
{
	free(malloc(50));
	return unused;
}

/* With a stack to reuse, starting the thread allocates nothing, so it makes the first call. */
static void newer_thread(void)
{
	pthread_join(start_thread(do_nothing, NULL), NULL);

	pid_t child = _Fork();

	if (child == 0) {
		pthread_join(start_thread(allocate_once, NULL), NULL);
		/* It has kept clear of the slot of the thread that forked. */
		check_equal(own_segment()->header.slots_used, 3);

		struct counts counts = counts_now();

		check(malloc(70));
		check_moved(&counts, 70, 1, 0);
		_exit(0);
	}
	check_child(child);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "newer-thread", newer_thread },
		{ "fork", plain },
		{ "_Fork", without_handlers },
		{ "clone", cloned },
		{ "racing-parent", racing_parent },
		{ "beside-threads", beside_threads },
		{ "handlers", handlers },
		{ "vfork-and-spawn", sharing_memory },
		{ "failed-exec", failed_exec },
		{ "daemon", daemonize },
		{ "pools", pools },
	};

	return run_scenario(scenarios, COUNT_OF(scenarios), argc > 1 ? argv[1] : NULL);
}
