#include "collector/tree/exec_log.h"

#include <errno.h>
#include <glib-unix.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/text.h"

/*
 * An inherited event needs a ring for each CPU, and the kernel copies each event for every new
 * thread of the tree. So a larger machine does without.
 */
enum { MAX_CPUS = 64, RING_BYTES = 128 << 10, COMM_BYTES = 16 };

struct ring {
	int fd;
	guint source;
	struct perf_event_mmap_page *page; /* the records follow it */
	struct exec_log *log;
};

struct exec_log {
	struct ring rings[MAX_CPUS];
	int ring_count;
	GHashTable *parents; /* of each process that has yet to exit, by pid */
	void (*on_filling)(void *context);
	void *context;
};

/* As the kernel writes it, but with time_ns moved here from the record's last word. */
struct task_record {
	struct perf_event_header header;
	union {
		struct {
			uint32_t pid, tid;
			char name[COMM_BYTES];
		} comm;
		struct {
			uint32_t pid, ppid, tid, ptid;
		} task;
	};
	uint64_t time_ns;
};

static gboolean on_ring(int fd, GIOCondition condition, void *context)
{
	struct ring *ring = context;

	(void)fd;
	ring->log->on_filling(ring->log->context);
	if (condition & (G_IO_HUP | G_IO_ERR))
		ring->source = 0;
	return ring->source != 0;
}

static int add_ring(struct exec_log *log, pid_t pid, int cpu)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_DUMMY,
					.sample_type = PERF_SAMPLE_TIME,
					.sample_id_all = 1,
					.use_clockid = 1,
					.clockid = CLOCK_MONOTONIC,
					.inherit = 1,
					.comm = 1,
					.comm_exec = 1,
					.task = 1,
					.exclude_kernel = 1,
					.exclude_hv = 1,
					.watermark = 1,
					.wakeup_watermark = RING_BYTES / 8 };
	int fd = (int)syscall(SYS_perf_event_open, &attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		return -errno;

	void *page =
		mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED) {
		int err = -errno;

		close(fd);
		return err;
	}

	struct ring *ring = &log->rings[log->ring_count++];

	*ring = (struct ring){ fd, g_unix_fd_add(fd, G_IO_IN, on_ring, ring), page, log };
	return 0;
}

struct exec_log *exec_log_open(pid_t pid, void (*on_filling)(void *context), void *context)
{
	struct exec_log *log = g_new0(struct exec_log, 1);
	long cpus = sysconf(_SC_NPROCESSORS_CONF);
	int err = cpus > MAX_CPUS ? -E2BIG : cpus > sysconf(_SC_OPEN_MAX) / 8 ? -EMFILE : 0;

	log->parents = g_hash_table_new(NULL, NULL);
	log->on_filling = on_filling;
	log->context = context;
	for (int cpu = 0; !err && cpu < cpus; cpu++) {
		err = add_ring(log, pid, cpu);
		if (err == -ENODEV) /* it is offline */
			err = 0;
	}
	if (!err && log->ring_count)
		return log;
	diag_verbose("the kernel's log of execs is not used: %s",
		     err == -E2BIG ? "there are too many CPUs" : strerror(err ? -err : ENODEV));
	exec_log_close(log);
	return NULL;
}

void exec_log_close(struct exec_log *log)
{
	for (struct ring *ring = log->rings; ring < log->rings + log->ring_count; ring++) {
		g_clear_handle_id(&ring->source, g_source_remove);
		munmap(ring->page, getpagesize() + RING_BYTES);
		close(ring->fd);
	}
	g_hash_table_unref(log->parents);
	g_free(log);
}

static void copy_out(const struct ring *ring, uint64_t position, void *buffer, size_t bytes)
{
	const char *data = (const char *)ring->page + getpagesize();
	size_t offset = position % RING_BYTES, first = MIN(bytes, RING_BYTES - offset);

	memcpy(buffer, data + offset, first);
	memcpy((char *)buffer + first, data, bytes - first);
}

/* Returns false if the ring came so near to full that a record may not have fitted. */
static bool drain(struct ring *ring, GArray *records)
{
	/* Acquire and release pair with the kernel's, as perf_event_open(2) asks. */
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->page->data_tail;
	bool whole = head - tail < RING_BYTES - 2 * sizeof(struct task_record);

	while (tail < head) {
		struct task_record record = { 0 };

		copy_out(ring, tail, &record.header, sizeof(record.header));

		size_t time_at = MAX(record.header.size, sizeof(record.header)) - sizeof(uint64_t);

		copy_out(ring, tail, &record, MIN(time_at, offsetof(struct task_record, time_ns)));
		copy_out(ring, tail + time_at, &record.time_ns, sizeof(record.time_ns));
		g_array_append_val(records, record);
		whole = whole && record.header.type != PERF_RECORD_LOST;
		tail += time_at + sizeof(uint64_t);
	}
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
	return whole;
}

static int compare_times(const void *a, const void *b)
{
	const struct task_record *one = a, *other = b;

	return (one->time_ns > other->time_ns) - (one->time_ns < other->time_ns);
}

static void take_record(struct exec_log *log, const struct task_record *record, GArray *execs)
{
	void *pid = GINT_TO_POINTER(record->task.pid);
	bool is_first_thread = record->task.pid == record->task.tid;

	if (record->header.type == PERF_RECORD_FORK && is_first_thread) {
		g_hash_table_insert(log->parents, pid, GINT_TO_POINTER(record->task.ppid));
	} else if (record->header.type == PERF_RECORD_EXIT && is_first_thread) {
		g_hash_table_remove(log->parents, pid);
	} else if (record->header.type == PERF_RECORD_COMM &&
		   record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
		struct logged_exec exec = { .time_s = clock_from_monotonic_ns(record->time_ns),
					    .pid = (pid_t)record->comm.pid,
					    .ppid = GPOINTER_TO_INT(
						    g_hash_table_lookup(log->parents, pid)) };

		text_copy(exec.comm, sizeof(exec.comm), record->comm.name,
			  sizeof(record->comm.name));
		g_array_append_val(execs, exec);
	}
}

bool exec_log_read(struct exec_log *log, GArray *execs)
{
	g_autoptr(GArray) records = g_array_new(FALSE, FALSE, sizeof(struct task_record));
	bool whole = true;

	for (int i = 0; i < log->ring_count; i++)
		whole &= drain(&log->rings[i], records);
	g_array_sort(records, compare_times);
	for (guint i = 0; i < records->len; i++)
		take_record(log, &g_array_index(records, struct task_record, i), execs);
	return whole;
}
