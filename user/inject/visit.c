#include "inject/visit.h"

#include <errno.h>
#include <link.h>
#include <linux/magic.h>
#include <sched.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "inject/safe_point.h"
#include "inject/seccomp.h"
#include "inject/set_id.h"
#include "inject/threads.h"
#include "inject/tracee.h"

static const double JUST_BEGUN_S = 0.002; /* of a wait whose timeout would start again */

enum {
	MAX_FRAMES = 512,
	STOPS_PER_ROUND = 8,
	ROUND_REST_US = 1000,
	/* Running threads are left alone at first, to see if any makes calls that a stop would cut.
	 */
	WATCHING_ROUNDS = 3,
	/* Before this release, fork() holds the list of fork handlers locked while it runs them. */
	UNLOCKED_HANDLERS_MINOR = 36,
};

#define REMEDY_MOUNT_PROC "mount its own /proc in its root, or watch it without --inject"

enum visit_state { VISIT_GOES_ON, VISIT_SERVED, VISIT_REFUSED };

struct visit {
	struct target *target;
	struct linkage linkage;
	struct unwinder *unwinder;
	GArray *maps;
	struct thread_list threads;
	GHashTable *transferring; /* the threads that were seen in a WAIT_TRANSFER */
	GHashTable *tried;	  /* those that were stopped since each had its turn */
	struct routine_order order;
	struct tracee_task task;
	const char *obstacle; /* where the last thread was found */
	struct visit_report *report;
};

static bool read_word(void *target, uint64_t address, uint64_t *word)
{
	return target_read(target, address, word, sizeof(*word)) == sizeof(*word);
}

/* A child that was forked in the middle of a dlopen() has a loader that can never be used. */
static bool loader_is_idle(const struct visit *visit)
{
	int state = RT_ADD;

	target_read(visit->target, visit->linkage.loader_state, &state, sizeof(state));
	return state == RT_CONSISTENT;
}

static bool stream_list_is_free(const struct visit *visit)
{
	int taken = 1;

	target_read(visit->target, visit->linkage.stream_list_lock, &taken, sizeof(taken));
	return !taken;
}

static bool has_stack_room(const struct visit *visit, uint64_t stack_pointer)
{
	const struct mapping *stack = target_find_mapping(visit->maps, stack_pointer);

	return stack && stack->writable && stack_pointer - stack->start >= TRACEE_STACK_BYTES;
}

/*
 * A running thread may hold a mutex that another thread's fork handler wants. Where the routine
 * needs the list of those handlers, that could be a deadlock.
 */
static bool may_use_running_thread(const struct visit *visit)
{
	const struct linkage *linkage = &visit->linkage;

	return linkage->shim_serve || !linkage->allocator_has_fork_handler ||
	       linkage->glibc_minor >= UNLOCKED_HANDLERS_MINOR ||
	       visit->threads.candidates->len == 1;
}

/* Returns NULL if the stopped thread can be used. */
static const char *find_obstacle(const struct visit *visit, const struct tracee *tracee)
{
	struct unwinder_start start = { .read_word = read_word, .context = visit->target };
	struct unwinder_frame frames[MAX_FRAMES];
	uint64_t arguments[6];
	long number = machine_interrupted_call(&tracee->state, arguments);
	bool is_waiting = wait_classify(number, arguments) < WAIT_NONE;

	if (tracee->state.obstacle)
		return tracee->state.obstacle;
	machine_start_unwinding(&tracee->state, &start);

	size_t depth = unwinder_walk(visit->unwinder, &start, frames, MAX_FRAMES);
	const char *place = safe_point_check(&visit->linkage, frames, depth, is_waiting);

	if (place)
		return place;
	if (!is_waiting && !may_use_running_thread(visit))
		return "running, and with this glibc and allocator only a waiting one is safe";
	if (tracee_is_in_rseq(tracee, visit->target))
		return "in a restartable sequence";
	if (!has_stack_room(visit, machine_stack_pointer(&tracee->state)))
		return "short of stack";
	if (!stream_list_is_free(visit))
		return "safe, but another was in fork() or fflush(NULL)";
	return loader_is_idle(visit) ? NULL : "safe, but the dynamic loader was busy";
}

/* Takes what refuse() returns, so that a refusal is one statement. */
static enum visit_state refused(bool allowed)
{
	return allowed ? VISIT_GOES_ON : VISIT_REFUSED;
}

static enum visit_state judge_load_failure(struct visit *visit, const struct routine *routine)
{
	bool is_explained = routine->steps[STEP_COPY_DLERROR].result != ROUTINE_NOT_RUN;

	/* Its user may be unable to read the file. A memfd needs no permission. */
	if (visit->order.shim_path) {
		visit->order.shim_path = NULL;
		return VISIT_GOES_ON;
	}
	if ((int)routine->steps[STEP_CREATE_FILE].result < 0)
		return refused(refuse(&visit->report->objection, "check its limit on descriptors",
				      "it could not make a memfd to hold the shim"));
	return refused(refuse(&visit->report->objection, REMEDY_MOUNT_PROC,
			      "its dlopen() of the shim failed%s%s", is_explained ? ": " : "",
			      is_explained ? routine->text : ""));
}

static enum visit_state judge(struct visit *visit, const struct routine *routine)
{
	struct objection *objection = &visit->report->objection;
	uint64_t result = routine->steps[STEP_SERVE].result;

	if (routine->steps[STEP_FIND_ERRNO].result == ROUTINE_NOT_RUN)
		return refused(refuse(objection, "check its limit on address space",
				      "it has no memory to spare"));
	if (routine->steps[STEP_LOAD].result == 0)
		return judge_load_failure(visit, routine);
	if (result == ROUTINE_NOT_RUN) {
		visit->obstacle = "safe, but another held a lock that the injection needs";
		return VISIT_GOES_ON;
	}
	if (result == INJECT_NO_SEGMENT)
		return refused(refuse(
			objection, "check its limits on descriptors, file size and address space",
			"the shim is loaded, but could not make its segment"));
	if (result == INJECT_STUCK)
		return refused(refuse(objection, NULL, "some of its tables could not be written"));
	return result == INJECT_DONE
		       ? VISIT_SERVED
		       : refused(refuse(objection, "use the accountd that injected it before",
					"its shim is of another release"));
}

static enum visit_state use_thread(struct visit *visit, const struct tracee *tracee)
{
	struct objection *objection = &visit->report->objection;
	struct routine routine;

	if (linkage_is_stale(&visit->linkage, visit->target))
		return refused(refuse(objection, "try again", "it has just called exec, or ended"));
	if (visit->threads.has_filter && !seccomp_check(tracee->tid, objection))
		return VISIT_REFUSED;

	const char *obstacle = find_obstacle(visit, tracee);

	if (obstacle) {
		visit->obstacle = obstacle;
		return VISIT_GOES_ON;
	}
	visit->report->wrote = true;

	int err = tracee_run(tracee, &visit->task, &routine);

	return err ? refused(refuse_for_error(objection, err)) : judge(visit, &routine);
}

/* While a thread is held, no other work should keep us from the processor. It may be refused. */
static void set_urgent(bool urgent)
{
	sched_setscheduler(0, urgent ? SCHED_FIFO : SCHED_OTHER,
			   &(struct sched_param){ .sched_priority = urgent });
}

static enum visit_state try_thread(struct visit *visit, const struct candidate *candidate)
{
	struct visit_report *report = visit->report;
	enum visit_state state = VISIT_GOES_ON;
	g_autofree char *path =
		g_strdup_printf("/proc/%d/task/%d", target_pid(visit->target), candidate->tid);
	struct tracee tracee;

	set_urgent(true);

	int err = tracee_stop(&tracee, candidate->tid, &visit->linkage);

	if (!err) {
		visit->task.ring_signal = threads_ring_signal(&visit->threads, candidate);
		/* The thread may have ended, and its number gone to a stranger. */
		if (g_file_test(path, G_FILE_TEST_EXISTS))
			state = use_thread(visit, &tracee);

		double held_s = tracee_release(&tracee);

		report->pause_s = MAX(report->pause_s, held_s);
		report->tid = candidate->tid;
		report->stops++;
	}
	set_urgent(false);
	/* A thread that is ending cannot be traced either, so only the last error counts. */
	if (err == -EPERM && !report->stops)
		visit->obstacle = NULL;
	return state;
}

static bool is_worth_stopping(const struct visit *visit, const struct candidate *candidate,
			      unsigned round)
{
	if (candidate->wait == WAIT_STARTS_AGAIN)
		return wait_elapsed_s(candidate->tid) < JUST_BEGUN_S;
	if (candidate->wait == WAIT_NONE)
		return round >= WATCHING_ROUNDS &&
		       !g_hash_table_contains(visit->transferring, GINT_TO_POINTER(candidate->tid));
	return candidate->wait < WAIT_NONE;
}

static bool look_again(struct visit *visit)
{
	g_clear_pointer(&visit->maps, g_array_unref);
	threads_clear(&visit->threads);

	int err = target_read_maps(visit->target, &visit->maps);

	if (err)
		return refuse_for_error(&visit->report->objection, err);
	unwinder_set_maps(visit->unwinder, visit->maps);
	unwinder_load_tables(visit->unwinder);
	return threads_list(visit->target, &visit->threads, &visit->report->objection);
}

static enum visit_state run_round(struct visit *visit, unsigned round)
{
	enum visit_state state = look_again(visit) ? VISIT_GOES_ON : VISIT_REFUSED;
	unsigned stops = 0;

	for (guint i = 0; state == VISIT_GOES_ON && i < visit->threads.candidates->len; i++) {
		const struct candidate *candidate =
			&g_array_index(visit->threads.candidates, struct candidate, i);
		void *key = GINT_TO_POINTER(candidate->tid);

		if (candidate->wait == WAIT_TRANSFER)
			g_hash_table_add(visit->transferring, key);
		if (stops < STOPS_PER_ROUND && is_worth_stopping(visit, candidate, round) &&
		    g_hash_table_add(visit->tried, key)) {
			stops++;
			state = try_thread(visit, candidate);
		}
	}
	if (stops < STOPS_PER_ROUND)
		g_hash_table_remove_all(visit->tried);
	return state;
}

static bool search(struct visit *visit, double patience_s)
{
	struct objection *objection = &visit->report->objection;

	if (!threads_list(visit->target, &visit->threads, objection) ||
	    !set_id_check(visit->target, &visit->linkage, &visit->threads, objection))
		return false;

	enum visit_state state = run_round(visit, 0);
	double end_s = clock_now_s() + patience_s;

	for (unsigned round = 1; state == VISIT_GOES_ON && clock_now_s() < end_s; round++) {
		g_usleep(ROUND_REST_US);
		state = run_round(visit, round);
	}
	if (state != VISIT_GOES_ON)
		return state == VISIT_SERVED;
	if (!visit->obstacle)
		return refuse_for_error(objection, -EPERM);
	visit->report->timed_out = true;
	return refuse(objection, "try again, or watch it without --inject",
		      "no thread came to a safe point in %g s: the last one was %s", patience_s,
		      visit->obstacle);
}

/* A process that does not see the shim's file opens a memfd by its name in /proc. */
static bool check_reach(const struct target *target, const struct linkage *linkage, bool sees_file,
			struct objection *objection)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root/proc", target_pid(target));
	struct statfs system;
	bool lacks_proc =
		statfs(path, &system) ? errno == ENOENT : system.f_type != PROC_SUPER_MAGIC;

	return linkage->shim_serve || sees_file || !lacks_proc ||
	       refuse(objection, REMEDY_MOUNT_PROC,
		      "its root has neither libaccountd.so nor /proc, so it cannot open the shim");
}

static bool has_our_root(const struct target *target)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root", target_pid(target));
	struct stat ours, theirs;

	return stat("/", &ours) == 0 && stat(path, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino;
}

bool visit_run(struct target *target, int memory_fd, struct shim_file *file,
	       const struct inject_request *request, double patience_s, struct visit_report *report)
{
	struct visit visit = { .target = target,
			       .unwinder = unwinder_new(target),
			       .transferring = g_hash_table_new(NULL, NULL),
			       .tried = g_hash_table_new(NULL, NULL),
			       .order = { .request = *request },
			       .obstacle =
				       "in a system call that cannot be interrupted and resumed",
			       .report = report };
	bool hooks = request->command == INJECT_HOOK;

	*report = (struct visit_report){ 0 };
	visit.task = (struct tracee_task){ .linkage = &visit.linkage,
					   .order = &visit.order,
					   .memory_fd = memory_fd,
					   .fill_file = shim_file_copy,
					   .context = file };
	if (file) {
		visit.task.python_context = file->python;
		visit.order.anchor_offset = file->anchor_offset;
		visit.order.shim_path = shim_file_is_visible(file, target) ? file->path : NULL;
	}

	bool served = linkage_read(target, &visit.linkage, &report->objection) &&
		      (!hooks || check_reach(target, &visit.linkage, visit.order.shim_path,
					     &report->objection)) &&
		      ((!hooks && !visit.linkage.shim_serve) || search(&visit, patience_s));

	linkage_clear(&visit.linkage);
	unwinder_free(visit.unwinder);
	g_clear_pointer(&visit.maps, g_array_unref);
	threads_clear(&visit.threads);
	g_hash_table_unref(visit.transferring);
	g_hash_table_unref(visit.tried);
	return served;
}

bool visit_foresee(struct target *target, bool *has_filter, struct objection *objection)
{
	struct thread_list threads = { 0 };
	struct linkage linkage;
	bool possible = linkage_read(target, &linkage, objection) &&
			check_reach(target, &linkage, has_our_root(target), objection) &&
			threads_list(target, &threads, objection) &&
			set_id_check(target, &linkage, &threads, objection);

	*has_filter = threads.has_filter;
	threads_clear(&threads);
	linkage_clear(&linkage);
	return possible;
}
