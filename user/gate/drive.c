#include "gate/drive.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/shell.h"
#include "base/units.h"
#include "gate/rounds.h"

#define READY_TIMEOUT_S 60.0 /* without --timeout */
#define READY_POLL_S 0.02
#define SETTLE_S 0.25 /* the longest wait for a server to fall quiet after a round */
#define STOP_GRACE_S 30.0
#define KILL_GRACE_S 2.0
#define LINGER_NOTICE_S 5.0

enum drive_phase { PHASE_STARTING, PHASE_RUNNING, PHASE_SETTLING, PHASE_STOPPING, PHASE_KILLING };

struct drive {
	struct sink sink;
	struct collector *collector;
	const struct drive_plan *plan;
	struct gate_run *run;
	struct gate_result *result;
	struct process *command;

	enum drive_phase phase;
	double phase_s; /* when it began */
	struct shell *helper;
	char *helper_message; /* the last line printed by the latest helper that failed */
	void (*step)(struct drive *drive); /* what step_timer calls */
	guint step_timer, timeout_timer, duration_timer;
	struct rounds rounds;
	char *cut_short; /* why the rounds that confirm a rise were stopped, or NULL */
	uint64_t calls;	 /* of the whole tree, at the last tick */
	bool asked_to_stop;
	bool descendants_signalled;
	bool went_wrong;
};

static guint after(double delay_s, GSourceFunc then, struct drive *drive)
{
	return g_timeout_add((guint)MIN(delay_s * 1e3, G_MAXINT), then, drive);
}

static gboolean take_step(void *data)
{
	struct drive *drive = data;

	drive->step_timer = 0;
	drive->step(drive);
	return G_SOURCE_REMOVE;
}

/* Only one step is pending at a time: this replaces any other. */
static void next_step(struct drive *drive, double delay_s, void (*step)(struct drive *))
{
	g_clear_handle_id(&drive->step_timer, g_source_remove);
	drive->step = step;
	drive->step_timer = after(delay_s, take_step, drive);
}

static void enter(struct drive *drive, enum drive_phase phase)
{
	drive->phase = phase;
	drive->phase_s = clock_now_s();
	shell_cancel(g_steal_pointer(&drive->helper));
	g_clear_handle_id(&drive->step_timer, g_source_remove);
}

/* Only the first trouble is reported: the rest follows from it. */
__attribute__((format(printf, 4, 5))) static void
report_trouble(struct drive *drive, const char *check, enum status status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *text = g_strdup_vprintf(format, args);
	va_end(args);

	if (!drive->went_wrong)
		gate_result_add(drive->result, check, status, "%s", text);
	drive->went_wrong = true;
}

static void give_up(struct drive *drive)
{
	collector_stop(drive->collector);
}

static void kill_tree(struct drive *drive)
{
	enter(drive, PHASE_KILLING);
	collector_signal(drive->collector, SIGKILL, true);
	next_step(drive, KILL_GRACE_S, give_up);
}

static void on_stop_ignored(struct drive *drive)
{
	report_trouble(drive, "--stop-signal", STATUS_COMMAND_FAILED,
		       "it still ran %s after SIG%s, and was killed",
		       units_seconds(STOP_GRACE_S).text, sigabbrev_np(drive->plan->stop_signal));
	kill_tree(drive);
}

/* The command gets the signal first, so that it can stop its workers in its own way. */
static void stop(struct drive *drive)
{
	if (drive->phase >= PHASE_STOPPING)
		return;
	enter(drive, PHASE_STOPPING);
	drive->asked_to_stop = drive->command->state == PROCESS_RUNNING;
	gate_run_pause(drive->run, true);
	collector_signal(drive->collector, drive->plan->stop_signal, false);
	next_step(drive, STOP_GRACE_S, on_stop_ignored);
}

static void keep_last_line(struct drive *drive, const struct shell_result *result)
{
	g_autofree char *said =
		g_strchomp(g_strdup(*result->errors ? result->errors : result->output));
	const char *line = strrchr(said, '\n');

	g_free(drive->helper_message);
	drive->helper_message =
		g_strdup_printf("%s%.200s", *said ? ": " : "", line ? line + 1 : said);
}

/* What was measured in the planned rounds is still judged. False if those are not done. */
static bool stop_confirming(struct drive *drive, const char *reason)
{
	if (!rounds_are_confirming(&drive->rounds) || drive->phase >= PHASE_STOPPING)
		return false;
	drive->cut_short = g_strdup(reason);
	stop(drive);
	return true;
}

static void on_load_failed(struct drive *drive)
{
	g_autofree char *text =
		g_strdup_printf("round %lld failed with %s", (long long)drive->rounds.done + 1,
				drive->helper_message);

	if (!stop_confirming(drive, text))
		report_trouble(drive, "--load", STATUS_UNMEASURED, "%s", text);
	stop(drive);
}

static void on_load_done(void *data, const struct shell_result *result)
{
	struct drive *drive = data;

	drive->helper = NULL;
	if (!result->status) {
		enter(drive, PHASE_SETTLING);
		return;
	}
	keep_last_line(drive, result);

	g_autofree char *said = drive->helper_message;

	drive->helper_message = g_strdup_printf("status %d%s", result->status, said);
	/* Wait a moment, so that a crash of the server is reported in place of this. */
	next_step(drive, SETTLE_S, on_load_failed);
}

static void start_round(struct drive *drive)
{
	enter(drive, PHASE_RUNNING);
	if (drive->plan->load)
		drive->helper =
			shell_start(drive->plan->load, drive->command->pid, 0, on_load_done, drive);
}

static void end_round(struct drive *drive)
{
	g_autofree char *label = g_strdup_printf("round %lld", (long long)drive->rounds.done + 1);

	collector_mark(drive->collector, label);
	gate_run_pause(drive->run, false);
	if (rounds_next(&drive->rounds, drive->run, drive->calls))
		start_round(drive);
	else
		stop(drive);
}

static void ask_if_ready(struct drive *drive);

static void on_ready_done(void *data, const struct shell_result *result)
{
	struct drive *drive = data;

	drive->helper = NULL;
	if (result->status) {
		keep_last_line(drive, result);
		next_step(drive, READY_POLL_S, ask_if_ready);
		return;
	}
	if (!drive->plan->timeout_s)
		g_clear_handle_id(&drive->timeout_timer, g_source_remove);
	gate_run_restart(drive->run);
	start_round(drive);
}

static void ask_if_ready(struct drive *drive)
{
	drive->helper =
		shell_start(drive->plan->ready, drive->command->pid, 0, on_ready_done, drive);
}

static gboolean on_timeout(void *data)
{
	struct drive *drive = data;
	double limit_s = drive->plan->timeout_s ? drive->plan->timeout_s : READY_TIMEOUT_S;

	drive->timeout_timer = 0;
	if (stop_confirming(drive, "the next had not ended at --timeout"))
		return G_SOURCE_REMOVE;
	if (drive->phase == PHASE_STARTING)
		report_trouble(drive, "--ready", STATUS_COMMAND_FAILED,
			       "it was not ready within %s%s", units_seconds(limit_s).text,
			       drive->helper_message ? drive->helper_message : "");
	else if (drive->plan->load && drive->phase < PHASE_STOPPING)
		report_trouble(drive, "--timeout", STATUS_UNMEASURED,
			       "the load was in round %lld after %s",
			       (long long)drive->rounds.done + 1, units_seconds(limit_s).text);
	else
		report_trouble(drive, "--timeout", STATUS_COMMAND_FAILED,
			       "%s still ran after %s, and was killed",
			       drive->command->state == PROCESS_RUNNING ? "it" : "a descendant",
			       units_seconds(limit_s).text);
	kill_tree(drive);
	return G_SOURCE_REMOVE;
}

static gboolean on_duration(void *data)
{
	struct drive *drive = data;

	drive->duration_timer = 0;
	if (drive->phase == PHASE_STARTING)
		report_trouble(drive, "--ready", STATUS_COMMAND_FAILED,
			       "it was not ready within --duration");
	stop_confirming(drive, "the next had not ended at --duration");
	stop(drive);
	return G_SOURCE_REMOVE;
}

static void on_lingering(struct drive *drive)
{
	(void)drive;
	diag_warning("the command has ended, and the gate waits for its descendants");
	diag_hint("--duration stops them after a time, and --timeout gives up on them");
}

static void check_exit_status(struct drive *drive)
{
	const struct process *command = drive->command;
	int signal = drive->asked_to_stop ? drive->plan->stop_signal : 0;
	bool killed = command->state == PROCESS_KILLED;

	if (killed && command->end_code != signal)
		report_trouble(drive, "command", STATUS_COMMAND_FAILED,
			       "%s was killed by signal %d (%s)", command->comm, command->end_code,
			       strsignal(command->end_code));
	else if (!killed && command->end_code && (!signal || command->end_code != 128 + signal))
		report_trouble(drive, "command", STATUS_COMMAND_FAILED, "%s exited with status %d",
			       command->comm, command->end_code);

	if (drive->phase >= PHASE_STOPPING)
		return;
	if (drive->went_wrong)
		next_step(drive, 0, stop);
	else if (!drive->plan->load && !drive->plan->duration_s && drive->phase == PHASE_RUNNING)
		next_step(drive, LINGER_NOTICE_S, on_lingering);
}

static void on_reading(struct sink *sink, const struct process *process)
{
	gate_run_read(((struct drive *)sink)->run, process);
}

static void on_group(struct sink *sink, const struct group *group)
{
	gate_run_read_group(((struct drive *)sink)->run, group);
}

static void on_ended(struct sink *sink, struct process *process)
{
	struct drive *drive = (struct drive *)sink;

	if (process->state == PROCESS_LEFT)
		report_trouble(drive, "command", STATUS_UNMEASURED, "%s (pid %d) had not ended",
			       process->comm, process->pid);
	else if (process == drive->command)
		check_exit_status(drive);
	gate_run_end(drive->run, process);
}

static void signal_descendants(struct drive *drive)
{
	collector_signal(drive->collector, drive->plan->stop_signal, true);
	next_step(drive, STOP_GRACE_S, on_stop_ignored);
}

/* A server goes on freeing a client's buffers for a moment after the client has gone. */
static void on_tick(struct sink *sink, const GPtrArray *processes)
{
	struct drive *drive = (struct drive *)sink;
	uint64_t calls = 0;

	for (unsigned i = 0; i < processes->len; i++) {
		const struct process *process = processes->pdata[i];

		calls += (uint64_t)process->now.allocs + (uint64_t)process->now.frees +
			 (uint64_t)process->estimate.samples.allocs;
	}
	if (drive->phase == PHASE_SETTLING && !drive->step_timer &&
	    (calls == drive->calls || clock_now_s() > drive->phase_s + SETTLE_S))
		next_step(drive, 0, end_round);
	drive->calls = drive->phase == PHASE_SETTLING ? calls : UINT64_MAX;

	if (drive->phase == PHASE_STOPPING && !drive->descendants_signalled &&
	    drive->command->state != PROCESS_RUNNING) {
		drive->descendants_signalled = true;
		next_step(drive, 0, signal_descendants);
	}
}

static int on_close(struct sink *sink)
{
	(void)sink;
	return 0;
}

static void run_to_end(struct drive *drive)
{
	const struct drive_plan *plan = drive->plan;

	if (plan->timeout_s || plan->ready)
		drive->timeout_timer = after(plan->timeout_s ? plan->timeout_s : READY_TIMEOUT_S,
					     on_timeout, drive);
	if (plan->duration_s)
		drive->duration_timer = after(plan->duration_s, on_duration, drive);
	if (plan->ready)
		next_step(drive, 0, ask_if_ready);
	else
		start_round(drive);
	collector_run(drive->collector);

	if (drive->phase == PHASE_STARTING)
		report_trouble(drive, "--ready", STATUS_COMMAND_FAILED,
			       "it ended before it was ready");
	else if (plan->load && drive->phase < PHASE_STOPPING)
		report_trouble(drive, "--load", STATUS_COMMAND_FAILED,
			       "the server ended in round %lld of %lld",
			       (long long)drive->rounds.done + 1, (long long)drive->rounds.due);
	rounds_report(&drive->rounds, drive->cut_short ?: "the server had ended", drive->result);
	enter(drive, PHASE_KILLING);
	g_clear_handle_id(&drive->timeout_timer, g_source_remove);
	g_clear_handle_id(&drive->duration_timer, g_source_remove);
	g_free(drive->helper_message);
	g_free(drive->cut_short);
}

bool gate_drive(struct collector *collector, char *const argv[], const struct drive_plan *plan,
		struct gate_run *run, struct gate_result *result)
{
	struct drive drive = { .sink = { .reading = on_reading,
					 .tick = on_tick,
					 .group = on_group,
					 .ended = on_ended,
					 .close = on_close },
			       .collector = collector,
			       .plan = plan,
			       .rounds = rounds_plan(plan->rounds),
			       .run = run,
			       .result = result };

	collector_add_sink(collector, &drive.sink);

	int err = collector_launch(collector, argv, &drive.command);

	if (err)
		report_trouble(&drive, "command",
			       err == -ENOENT || err == -ENOEXEC ? STATUS_COMMAND_FAILED
								 : STATUS_UNMEASURED,
			       "%s could not be started", argv[0]);
	else
		run_to_end(&drive);
	if (collector_close(collector) < 0)
		gate_result_add(result, "output", STATUS_UNMEASURED, "a file could not be written");
	return !drive.went_wrong;
}
