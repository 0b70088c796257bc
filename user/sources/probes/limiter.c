#include "sources/probes/limiter.h"

#include <errno.h>
#include <glib.h>
#include <math.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

struct limiter {
	struct wire_meter *meter;
	struct ring_buffer *alarms;
	int wake_fd;
	uint32_t pid_namespace;
};

static int discard_alarm(void *context, void *data, size_t bytes)
{
	(void)context, (void)data, (void)bytes;
	return 0;
}

int limiter_open(struct wire_meter *meter, const struct bpf_map *alarms, struct limiter **limiter)
{
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace))
		return -errno;

	struct limiter opened = { .meter = meter, .pid_namespace = namespace.st_ino };

	opened.alarms = ring_buffer__new(bpf_map__fd(alarms), discard_alarm, NULL, NULL);
	opened.wake_fd = opened.alarms ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
	if (opened.wake_fd < 0) {
		int error = -errno;

		ring_buffer__free(opened.alarms);
		return error;
	}
	*limiter = g_memdup2(&opened, sizeof(opened));
	return 0;
}

void limiter_close(struct limiter *limiter)
{
	if (!limiter)
		return;
	ring_buffer__free(limiter->alarms);
	close(limiter->wake_fd);
	g_free(limiter);
}

void limiter_prepare(struct limiter *limiter, pid_t pid, struct hit_costs costs,
		     struct allowance allowance)
{
	bool unlimited = isinf(allowance.share) || isinf(allowance.max_debt_s);

	ring_buffer__consume(limiter->alarms);
	*limiter->meter = (struct wire_meter){
		.pid = pid,
		.pid_namespace = limiter->pid_namespace,
		.hit_ns = costs.emulated_s * 1e9,
		.stepped_hit_ns = costs.stepped_s * 1e9,
		.budget_ppm = unlimited ? 0 : MIN(allowance.share, 1000) * 1e6,
		.max_debt_ns =
			unlimited ? UINT64_MAX : (uint64_t)(MIN(allowance.max_debt_s, 1000) * 1e9),
	};
}

void limiter_arm(struct limiter *limiter)
{
	/* Release: a program that finds the meter armed finds every setting in place. */
	__atomic_store_n(&limiter->meter->armed, 1, __ATOMIC_RELEASE);
}

void limiter_disarm(struct limiter *limiter)
{
	/* Sequentially consistent: no probe is removed while hits still count. */
	__atomic_store_n(&limiter->meter->armed, 0, __ATOMIC_SEQ_CST);
}

void limiter_wait(struct limiter *limiter, int pidfd, double timeout_s)
{
	struct pollfd events[] = { { .fd = ring_buffer__epoll_fd(limiter->alarms),
				     .events = POLLIN },
				   { .fd = limiter->wake_fd, .events = POLLIN },
				   { .fd = pidfd, .events = POLLIN } };
	eventfd_t wakes;

	poll(events, G_N_ELEMENTS(events), lround(timeout_s * 1000));
	ring_buffer__consume(limiter->alarms);
	eventfd_read(limiter->wake_fd, &wakes);
}

void limiter_wake(struct limiter *limiter)
{
	eventfd_write(limiter->wake_fd, 1);
}

void limiter_set_urgent(bool urgent)
{
	sched_setscheduler(0, urgent ? SCHED_FIFO : SCHED_OTHER,
			   &(struct sched_param){ .sched_priority = urgent });
}
