#include "inject/injection.h"

#include <errno.h>
#include <glib-unix.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/helper.h"
#include "inject/injector.h"
#include "shm/segment.h"

/* Far longer than a visit takes, unless the target is frozen. */
enum { ANSWER_PATIENCE_MS = 30000 };

/* How long to wait for a safe point, and how long at a descendant's first try. */
static const double PATIENCE_S = 4, FIRST_PATIENCE_S = 0.1;

struct injection {
	int socket;
	struct injector_order order;
	const struct settings *settings;
	GQueue retries;	    /* struct target */
	guint retry_source; /* while a second try awaits its answer */
};

struct injection *injection_open(const char *shim_path, const struct settings *settings)
{
	int socket = helper_start(INJECTOR_NAME);

	if (socket < 0) {
		diag_error("cannot start the process that injects the shim: %s", strerror(-socket));
		return NULL;
	}

	struct injection *injection = g_new0(struct injection, 1);

	injection->socket = socket;
	injection->settings = settings;
	injection->order.request = (struct inject_request){
		.command = INJECT_HOOK,
		.light = g_strcmp0(settings->mode, "exact") != 0,
		.sample_bytes = settings->sample_bytes,
		.min_size_bytes = settings->min_size_bytes,
		.giant_bytes = settings->giant_bytes,
	};
	g_strlcpy(injection->order.shim_path, shim_path, sizeof(injection->order.shim_path));
	return injection;
}

/* Returns 1 for an answer, 0 once the injector has ended, and -1 if it takes too long. */
static int receive(const struct injection *injection, struct injector_answer *answer)
{
	struct pollfd readable = { .fd = injection->socket, .events = POLLIN };
	int ready;

	while ((ready = poll(&readable, 1, ANSWER_PATIENCE_MS)) < 0 && errno == EINTR)
		continue;
	if (ready <= 0)
		return -1;
	return recv(injection->socket, answer, sizeof(*answer), 0) == sizeof(*answer);
}

/* Copies what the process's segment says of its shim. False if it has none. */
static bool read_shim(pid_t pid, struct segment_info *info)
{
	struct target *target = NULL;
	struct segment *segment = NULL;
	bool found = target_open(pid, &target) == 0 && segment_find(target, &segment) == 0;

	if (found)
		*info = *segment_info(segment);
	segment_unref(segment);
	target_unref(target);
	return found;
}

static void note_other_settings(const struct injection *injection, pid_t pid)
{
	const struct settings *wanted = injection->settings;
	struct segment_info info;

	if (!read_shim(pid, &info))
		return;
	if ((wanted->mode && info.light != injection->order.request.light) ||
	    (figure_known(wanted->sample_bytes) && wanted->sample_bytes != info.sample_bytes) ||
	    (figure_known(wanted->min_size_bytes) && wanted->min_size_bytes != info.min_size_bytes))
		diag_warning("the shim in process %d keeps the settings that it started with: "
			     "--mode %s --sample %jd --min-size %jd",
			     pid, info.light ? "light" : "exact", (intmax_t)info.sample_bytes,
			     (intmax_t)info.min_size_bytes);
}

static void report_refusal(const struct injector_answer *answer, bool required)
{
	const struct visit_report *report = &answer->report;

	diag_print(required ? "accountd: " : "accountd: warning: ",
		   "cannot inject into process %d: %s%s", answer->pid, report->objection.reason,
		   report->wrote ? "" : "; nothing in it was changed");
	if (report->objection.remedy[0])
		diag_hint("%s", report->objection.remedy);
}

static bool was_started_with_shim(pid_t pid)
{
	struct segment_info info;

	if (!read_shim(pid, &info) || info.injected)
		return false;
	diag_warning("process %d has the shim already, so nothing was injected", pid);
	return true;
}

static void send_order(struct injection *injection, pid_t pid, double patience_s)
{
	injection->order.pid = pid;
	injection->order.patience_s = patience_s;
	send(injection->socket, &injection->order, sizeof(injection->order), MSG_NOSIGNAL);
}

static struct injector_answer await_answer(const struct injection *injection)
{
	struct injector_answer answer = { .pid = injection->order.pid };
	int received = receive(injection, &answer);

	if (received <= 0) {
		/* Later answers would be taken for the wrong process. */
		shutdown(injection->socket, SHUT_RDWR);
		answer.report.wrote = true;
		refuse(&answer.report.objection, NULL,
		       received ? "its thread does not respond: it is in a frozen cgroup, or has "
				  "deadlocked"
				: "the process that injects has ended");
	}
	return answer;
}

static bool report_answer(const struct injection *injection, struct injector_answer answer,
			  bool required)
{
	pid_t pid = answer.pid;

	if (!answer.done)
		report_refusal(&answer, required);
	else if (answer.joined)
		diag_verbose("pid %d: sharing the shim that another accountd injected", pid);
	else
		diag_verbose("pid %d: injected by thread %d; stops: %u, the longest of %.2f ms",
			     pid, answer.report.tid, answer.report.stops,
			     answer.report.pause_s * 1e3);
	if (answer.done)
		note_other_settings(injection, pid);
	return answer.done;
}

bool injection_add(struct injection *injection, pid_t pid)
{
	if (was_started_with_shim(pid))
		return true;
	send_order(injection, pid, PATIENCE_S);
	return report_answer(injection, await_answer(injection), true);
}

/* One that has ended is passed over, as its pid may be another's by now. */
static bool retry_next(struct injection *injection)
{
	for (struct target *target; (target = g_queue_pop_head(&injection->retries));) {
		bool alive = target_alive(target);

		if (alive)
			send_order(injection, target_pid(target), PATIENCE_S);
		target_unref(target);
		if (alive)
			return true;
	}
	return false;
}

static gboolean on_answer(int socket, GIOCondition condition, void *context)
{
	struct injection *injection = context;

	(void)socket, (void)condition;
	report_answer(injection, await_answer(injection), false);
	if (retry_next(injection))
		return G_SOURCE_CONTINUE;
	injection->retry_source = 0;
	return G_SOURCE_REMOVE;
}

void injection_add_descendants(struct injection *injection, const GArray *pids)
{
	for (guint i = 0; i < pids->len; i++) {
		pid_t pid = g_array_index(pids, pid_t, i);
		struct target *target = NULL;

		if (was_started_with_shim(pid) || target_open(pid, &target) == -ESRCH)
			continue;
		send_order(injection, pid, FIRST_PATIENCE_S);

		struct injector_answer answer = await_answer(injection);

		if (answer.report.timed_out && target) {
			g_queue_push_tail(&injection->retries, target);
		} else {
			report_answer(injection, answer, false);
			target_unref(target);
		}
	}
	if (injection->retries.length)
		diag_warning("%u of the descendants had no thread at a safe point; the readings "
			     "begin, and each is tried for %g s more",
			     injection->retries.length, PATIENCE_S);
	if (retry_next(injection))
		injection->retry_source =
			g_unix_fd_add(injection->socket, G_IO_IN, on_answer, injection);
}

static void end_retries(struct injection *injection)
{
	if (injection->retry_source)
		report_answer(injection, await_answer(injection), false);
	g_clear_handle_id(&injection->retry_source, g_source_remove);
	for (struct target *target; (target = g_queue_pop_head(&injection->retries));) {
		diag_warning("process %d was not injected: the watch ended before its second try",
			     target_pid(target));
		target_unref(target);
	}
}

void injection_close(struct injection *injection)
{
	struct injector_answer answer;
	int received;

	if (!injection)
		return;
	end_retries(injection);
	shutdown(injection->socket, SHUT_WR);
	while ((received = receive(injection, &answer)) > 0) {
		if (answer.done) {
			diag_verbose("pid %d: hooks removed; stops: %u, the longest of %.2f ms",
				     answer.pid, answer.report.stops, answer.report.pause_s * 1e3);
			continue;
		}
		diag_warning("the hooks stay in process %d: %s", answer.pid,
			     answer.report.objection.reason);
		diag_hint("they cost it little; the next --inject removes them when it leaves");
	}
	if (received < 0)
		diag_warning("the hooks are still being removed, by " INJECTOR_NAME);
	close(injection->socket);
	g_free(injection);
}
