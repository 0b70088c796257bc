/* Waits for a line of stdin in a place or a state that argv[1] names, and then prints "ok". */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static void converse(void)
{
	char line[16];

	if (write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, line, sizeof(line)) < 0 ||
	    write(STDOUT_FILENO, "ok\n", 3) != 3)
		abort();
}

static void in_handler(int signal)
{
	(void)signal;
	converse();
}

static int in_callback(struct dl_phdr_info *module, size_t bytes, void *unused)
{
	(void)module, (void)bytes, (void)unused;
	converse();
	return 1;
}

static void run_coroutine(void)
{
	static char stack[1 << 16];
	ucontext_t coroutine, caller;

	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, converse, 0);
	swapcontext(&caller, &coroutine);
}

static void *flush_all(void *unused)
{
	fflush(NULL);
	return unused;
}

/* The other thread holds stdio's list of streams until this one has had its line. */
static void converse_while_flushing(void)
{
	pthread_t flusher;

	flockfile(stdin);
	pthread_create(&flusher, NULL, flush_all, NULL);
	converse();
	funlockfile(stdin);
	pthread_join(flusher, NULL);
}

static void *set_ids(void *signals)
{
	sigwait(signals, &(int){ 0 });
	while (seteuid(geteuid()) == 0)
		usleep(1);
	return NULL;
}

/* Another thread sets its ids for ever, from the first SIGUSR1 on. */
static void converse_while_setting_ids(bool has_set_them)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	pthread_create(&(pthread_t){ 0 }, NULL, set_ids, &signals);
	if (has_set_them && seteuid(geteuid()) != 0)
		abort();
	converse();
	_exit(0);
}

static void *take_locks(void *unused)
{
	dlopen(NULL, RTLD_NOW);
	fflush(NULL);
	return unused;
}

/* It ends only if no lock of the loader's or of stdio's was left taken. */
static void converse_with_none_of(int resource)
{
	struct rlimit limit;
	pthread_t other;

	getrlimit(resource, &limit);
	setrlimit(resource, &(struct rlimit){ 0, limit.rlim_max });
	converse();
	setrlimit(resource, &limit);
	pthread_create(&other, NULL, take_locks, NULL);
	pthread_join(other, NULL);
}

static void converse_under_filter(int number, unsigned action)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter }))
		abort();
	converse();
}

int main(int argc, char **argv)
{
	const char *where = argv[argc - 1];

	if (strcmp(where, "handler") == 0 && signal(SIGUSR1, in_handler) != SIG_ERR)
		raise(SIGUSR1);
	else if (strcmp(where, "callback") == 0)
		dl_iterate_phdr(in_callback, NULL);
	else if (strcmp(where, "exit") == 0 && atexit(converse) == 0)
		return 0;
	else if (strcmp(where, "coroutine") == 0)
		run_coroutine();
	else if (strcmp(where, "flushing") == 0)
		converse_while_flushing();
	else if (strcmp(where, "setting-ids") == 0 || strcmp(where, "set-ids-once") == 0)
		converse_while_setting_ids(strcmp(where, "set-ids-once") == 0);
	else if (strcmp(where, "no-descriptors") == 0)
		converse_with_none_of(RLIMIT_NOFILE);
	else if (strcmp(where, "no-address-space") == 0)
		converse_with_none_of(RLIMIT_AS);
	else if (strcmp(where, "no-file-size") == 0)
		converse_with_none_of(RLIMIT_FSIZE);
	else if (strcmp(where, "fatal-filter") == 0)
		converse_under_filter(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS);
	else if (strcmp(where, "lenient-filter") == 0)
		converse_under_filter(SYS_reboot, SECCOMP_RET_KILL_PROCESS);
	else if (strcmp(where, "strict") != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0)
		converse();
	return (int)syscall(SYS_exit, 0);
}
