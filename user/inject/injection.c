#include "inject/injection.h"

#include <errno.h>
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

struct injection {
	int socket;
	struct injector_order order;
	const struct settings *settings;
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

bool injection_add(struct injection *injection, pid_t pid, bool required)
{
	struct injector_answer answer = { .pid = pid };
	struct segment_info info;

	if (read_shim(pid, &info) && !info.injected) {
		diag_warning("process %d has the shim already, so nothing was injected", pid);
		return true;
	}
	injection->order.pid = pid;
	send(injection->socket, &injection->order, sizeof(injection->order), MSG_NOSIGNAL);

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

void injection_close(struct injection *injection)
{
	struct injector_answer answer;
	int received;

	if (!injection)
		return;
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
