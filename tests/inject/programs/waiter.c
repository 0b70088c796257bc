/*
 * Makes one blocking call again and again, and prints how each ended: its result, errno, how long
 * it took and how many signals it handled. SIGUSR1 interrupts calls, and SIGUSR2 restarts them.
 *
 * usage: waiter CALL MILLISECONDS
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t handled;

static void on_signal(int signal)
{
	(void)signal;
	handled++;
}

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static int wait_for_condition(struct timespec span)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
	struct timespec end;

	clock_gettime(CLOCK_REALTIME, &end);
	end.tv_sec += span.tv_sec + (end.tv_nsec + span.tv_nsec) / 1000000000;
	end.tv_nsec = (end.tv_nsec + span.tv_nsec) % 1000000000;
	pthread_mutex_lock(&mutex);

	int err = pthread_cond_timedwait(&never, &mutex, &end);

	pthread_mutex_unlock(&mutex);
	return err == ETIMEDOUT ? 0 : err;
}

static long wait_in(const char *call, int milliseconds)
{
	static char bulk[1 << 20];
	struct timespec span = { milliseconds / 1000, milliseconds % 1000 * 1000000 };
	sigset_t none;
	int ends[2];

	sigemptyset(&none);
	if (strcmp(call, "nanosleep") == 0)
		return nanosleep(&span, NULL);
	if (strcmp(call, "poll") == 0)
		return poll(NULL, 0, milliseconds);
	if (strcmp(call, "select") == 0)
		return pselect(0, NULL, NULL, NULL, &span, NULL);
	if (strcmp(call, "epoll") == 0)
		return epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, milliseconds);
	if (strcmp(call, "condition") == 0)
		return wait_for_condition(span);
	if (strcmp(call, "sigsuspend") == 0)
		return sigsuspend(&none);
	if (strcmp(call, "read") == 0)
		return read(STDIN_FILENO, bulk, 1);
	if (strcmp(call, "write") == 0)
		return pipe(ends) ?: write(ends[1], bulk, sizeof(bulk));
	return pause();
}

int main(int argc, char **argv)
{
	sigset_t blocked;

	(void)argc;
	setlinebuf(stdout);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESTART },
		  NULL);
	sigemptyset(&blocked);
	sigaddset(&blocked, strcmp(argv[1], "sigsuspend") == 0 ? SIGUSR1 : SIGXCPU);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	puts("ready");
	for (;;) {
		double start_s = now_s();

		handled = 0;
		errno = EDOM;

		long result = wait_in(argv[1], (int)strtol(argv[2], NULL, 10));
		int err = errno;

		printf("%ld %d %f %d\n", result, err, now_s() - start_s, handled);
	}
}
