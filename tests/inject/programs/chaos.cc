// Allocates, forks, throws, takes signals, loads a library, computes and takes libc's locks, on a
// thread each, and checks every result. For each line of stdin it prints "ok" once every thread has
// gone round again.
//
// usage: chaos LIBRARY [restless] [setting-ids]
// A restless one has no thread that waits, so that the injector must use one that is running.
// It calls seteuid() from the start if asked to, and else once it has the shim.
#include <atomic>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdexcept>
#include <string>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define CHECK(condition)                                                                           \
	((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), abort()))

static const char *library;
static bool restless, sets_ids;
static std::atomic<unsigned long> signals;
// A child of a program that forks during its own dlopen() may not use the loader, so these take
// turns.
static std::atomic_flag loader_turn;

static void allocate()
{
	static std::vector<std::string> kept(500);

	for (auto &text : kept) {
		CHECK(text.find_first_not_of('x') == std::string::npos);
		text = std::string(random() % 3000, 'x');
		free(realloc(calloc(1, random() % 5000), random() % 70000 + 1));
	}
}

static void fork_and_wait()
{
	if (loader_turn.test_and_set())
		return;

	pid_t child = fork();
	int status;

	if (child == 0) {
		for (int i = 0; i < 300; i++)
			free(malloc(4000));
		_exit(dlopen(library, RTLD_NOW) ? 7 : 1);
	}
	loader_turn.clear();
	while (waitpid(child, &status, restless ? WNOHANG : 0) == 0)
		sched_yield();
	CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

static void throw_and_catch()
{
	try {
		throw std::runtime_error(std::string(100, 'y'));
	} catch (const std::exception &error) {
		CHECK(strlen(error.what()) == 100);
	}
}

static void load_and_unload()
{
	if (loader_turn.test_and_set())
		return;

	void *handle = dlopen(library, RTLD_LAZY);

	CHECK(handle && dlsym(handle, "leak_in_library") && dlclose(handle) == 0);
	loader_turn.clear();
}

// A damaged vector register, flag, errno or pending dlerror() would show here.
static void compute()
{
	typedef double lanes __attribute__((vector_size(32)));
	lanes sum = { 0, 0, 0, 0 }, step = { 1, 2, 3, 4 };
	long double wide = 0;

	CHECK(!dlsym(RTLD_DEFAULT, "no_such_symbol"));
	errno = EDOM;
	for (volatile int i = 0; i < 100000; i = i + 1) {
		sum += step;
		wide += 3;
	}
	CHECK(sum[0] == 1e5 && sum[1] == 2e5 && sum[2] == 3e5 && sum[3] == 4e5 && wide == 3e5);
	CHECK(*(volatile int *)&errno == EDOM && dlerror());
}

static void start_thread()
{
	static std::atomic<bool> done;

	done = false;
	std::thread([] {
		free(malloc(100));
		done = true;
	}).detach();
	while (!done)
		sched_yield();
}

static int is_shim(dl_phdr_info *module, size_t, void *)
{
	return strstr(module->dlpi_name, "libaccountd") != nullptr;
}

// Each of these takes a lock of libc's that an injection needs too.
static void take_libc_locks()
{
	CHECK(fflush(nullptr) == 0);
	if (sets_ids) {
		CHECK(seteuid(geteuid()) == 0);
	} else if (!loader_turn.test_and_set()) {
		sets_ids = dl_iterate_phdr(is_shim, nullptr);
		loader_turn.clear();
	}
}

static void (*const jobs[])() = { allocate, fork_and_wait, throw_and_catch, load_and_unload,
				  compute,  start_thread,  take_libc_locks };
enum { JOBS = sizeof(jobs) / sizeof(*jobs) };
static std::atomic<unsigned long> rounds[JOBS];

static void repeat(int job)
{
	for (;; rounds[job]++) {
		jobs[job]();
		if (restless)
			sched_yield();
		else
			usleep(200);
	}
}

static void await_rise(const std::atomic<unsigned long> &count)
{
	for (unsigned long before = count; count < before + 2;)
		usleep(200);
}

int main(int argc, char **argv)
{
	struct sigaction action = {};
	const itimerval often = { { 0, 1000 }, { 0, 1000 } };
	pollfd input = { STDIN_FILENO, POLLIN, 0 };
	char line[16], output[16];

	// With jemalloc, allocating stdout's buffer could deadlock with fork() and fflush(NULL).
	setvbuf(stdout, output, _IOLBF, sizeof(output));
	library = argv[1];
	restless = argc > 2 && strcmp(argv[2], "restless") == 0;
	sets_ids = strcmp(argv[argc - 1], "setting-ids") == 0;
	action.sa_handler = [](int) { signals++; };
	action.sa_flags = SA_RESTART;
	sigaction(SIGALRM, &action, nullptr);
	setitimer(ITIMER_REAL, &often, nullptr);
	for (int job = 0; job < JOBS; job++)
		std::thread(repeat, job).detach();
	puts("ready");
	for (;;) {
		if (poll(&input, 1, restless ? 0 : -1) <= 0) {
			sched_yield();
			continue;
		}
		if (read(STDIN_FILENO, line, sizeof(line)) <= 0)
			_exit(0);
		for (auto &count : rounds)
			await_rise(count);
		await_rise(signals);
		puts("ok");
	}
}
