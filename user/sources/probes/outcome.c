#include "sources/probes/outcome.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "elf/symbolizer.h"
#include "shm/segment.h"

enum { MAX_CALLERS = 64, SHOWN_CALLERS = 3 };

struct bypassing_caller {
	uint64_t return_address;
	int64_t calls;
	char name[112]; /* empty until it is looked up */
};

void outcome_init(struct outcome *outcome)
{
	*outcome = (struct outcome){ .callers = g_array_new(false, false,
							    sizeof(struct bypassing_caller)) };
}

void outcome_clear(struct outcome *outcome)
{
	g_array_unref(outcome->callers);
	g_free(outcome->obstacle);
}

static struct bypassing_caller *caller_at(const struct outcome *outcome, guint index)
{
	return &g_array_index(outcome->callers, struct bypassing_caller, index);
}

static void add_caller(struct outcome *outcome, const struct wire_caller *seen)
{
	struct bypassing_caller caller = { .return_address = seen->return_address,
					   .calls = seen->calls };

	for (guint i = 0; i < outcome->callers->len; i++) {
		if (caller_at(outcome, i)->return_address == caller.return_address) {
			caller_at(outcome, i)->calls += caller.calls;
			return;
		}
	}
	if (outcome->callers->len < MAX_CALLERS)
		g_array_append_val(outcome->callers, caller);
}

static int busiest_first(const void *a, const void *b)
{
	int64_t first = ((const struct bypassing_caller *)a)->calls;
	int64_t second = ((const struct bypassing_caller *)b)->calls;

	return (first < second) - (first > second);
}

void outcome_add(struct outcome *outcome, const struct wire_comparison *comparison)
{
	outcome_set_obstacle(outcome, NULL);
	/* This is no mismatch: a child of vfork raises its parent's counter, and is not probed. */
	if (!comparison->bypassed && (comparison->unseen || comparison->unreadable)) {
		outcome->inconclusive_windows++;
		outcome->had_unseen_calls |= comparison->unseen > 0;
		return;
	}
	if (!comparison->bypassed && !comparison->matched) {
		outcome->empty_windows++;
		return;
	}
	outcome->windows++;
	outcome->mismatched_windows += comparison->bypassed > 0;
	outcome->shim_calls += comparison->matched + comparison->unseen;
	outcome->probe_calls += comparison->matched + comparison->bypassed;
	outcome->bypassed_calls += comparison->bypassed;
	for (int i = 0; i < WIRE_MAX_CALLERS && comparison->callers[i].calls; i++)
		add_caller(outcome, &comparison->callers[i]);
	g_array_sort(outcome->callers, busiest_first);
}

void outcome_set_obstacle(struct outcome *outcome, const char *obstacle)
{
	g_free(outcome->obstacle);
	outcome->obstacle = g_strdup(obstacle);
	outcome->published = false;
}

void outcome_name_callers(struct outcome *outcome, const struct target *target, GMutex *lock)
{
	for (guint i = 0; i < MIN(outcome->callers->len, SHOWN_CALLERS); i++) {
		struct bypassing_caller *caller = caller_at(outcome, i);

		if (caller->name[0])
			continue;
		if (lock)
			g_mutex_unlock(lock);

		g_autofree char *name = symbols_name_caller(target, caller->return_address);

		if (lock)
			g_mutex_lock(lock);
		text_copy(caller->name, sizeof(caller->name), name, -1);
		outcome->published = false;
	}
}

static void describe_mismatch(const struct outcome *outcome, GString *text)
{
	g_string_append_printf(text, "%s of %s calls bypassed the shim",
			       units_count(outcome->bypassed_calls).text,
			       units_count(outcome->probe_calls).text);
	for (guint i = 0; i < MIN(outcome->callers->len, SHOWN_CALLERS); i++) {
		const char *name = caller_at(outcome, i)->name;

		/* A line that was inlined in several places has several addresses. */
		if (name[0] && !strstr(text->str, name))
			g_string_append_printf(text, "%s %s", i ? "," : ", from", name);
	}
}

static void describe(const struct outcome *outcome, GString *text)
{
	if (outcome->mismatched_windows)
		describe_mismatch(outcome, text);
	else if (outcome->inconclusive_windows)
		g_string_printf(text, "%s windows were left out, as %s",
				units_count(outcome->inconclusive_windows).text,
				outcome->had_unseen_calls
					? "the shim forwarded calls that no probe saw, such as to "
					  "an allocator without symbols or from a child of vfork"
					: "the shim's count of a thread's calls could not be read");
	else if (outcome->windows)
		return;
	else if (outcome->empty_windows)
		g_string_assign(text, "no thread made two comparable calls within a window");
	else if (outcome->obstacle)
		g_string_assign(text, outcome->obstacle);
}

void outcome_publish(struct outcome *outcome, struct process *process)
{
	if (outcome->published)
		return;

	g_autoptr(GString) detail = g_string_new(NULL);
	struct audit *audit = &process->audit;

	outcome->published = true;
	describe(outcome, detail);
	*audit = (struct audit){
		.status = outcome->windows ? AUDIT_MATCH : AUDIT_UNAVAILABLE,
		.windows = outcome->windows,
		.mismatched_windows = outcome->mismatched_windows,
		.shim_calls = outcome->windows ? outcome->shim_calls : FIGURE_ABSENT,
		.probe_calls = outcome->windows ? outcome->probe_calls : FIGURE_ABSENT,
	};
	text_copy(audit->detail, sizeof(audit->detail), detail->str, -1);
	if (!outcome->mismatched_windows)
		return;
	audit->status = AUDIT_MISMATCH;
	process_warn(process, "audit", WARNING_BALANCE_PARTIAL,
		     "The balance is incomplete, as the audit found that %s: %s.", detail->str,
		     outcome_mismatch_remedy(process));
}

static bool has_uncovered_allocator(const struct process *process)
{
	for (guint i = 0; i < process->allocators->len; i++) {
		const struct allocator *allocator =
			&g_array_index(process->allocators, struct allocator, i);

		if (!allocator->covered && allocator->use != ALLOCATOR_IDLE)
			return true;
	}
	return false;
}

const char *outcome_mismatch_remedy(const struct process *process)
{
	if (!process->segment || !segment_info(process->segment)->injected)
		return "have that code call plain malloc and free, without RTLD_DEEPBIND, or link "
		       "the program with libaccountd.a";
	if (has_uncovered_allocator(process))
		return "leave out --inject, since probes also see the calls that do not go through "
		       "malloc";
	return "that code got the function's address before the injection, so to see its calls "
	       "start the program under 'accountd run'";
}
