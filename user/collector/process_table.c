#include "collector/process_table.h"

#include <glib-unix.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "target/target.h"

struct process_table {
	const struct settings *settings;
	GPtrArray *sinks;
	GPtrArray *watches;   /* in order of discovery */
	GHashTable *by_pid;   /* the same */
	GPtrArray *ended;     /* those of them that have ended, in the order noticed */
	GPtrArray *finishing; /* retired, and waiting for their sources */
	uint64_t last_id;
	struct oom_victims victims;
	int epoll_fd; /* of every pidfd, so that the loop polls one descriptor */
	guint epoll_source;
	void (*on_end)(void *context);
	void *context;
};

static gboolean on_pidfds(int fd, GIOCondition condition, void *context)
{
	struct process_table *table = context;

	(void)fd;
	(void)condition;
	table->on_end(table->context);
	return G_SOURCE_CONTINUE;
}

struct process_table *process_table_new(const struct settings *settings,
					void (*on_end)(void *context), void *context)
{
	struct process_table *table = g_new0(struct process_table, 1);

	table->settings = settings;
	table->sinks = g_ptr_array_new();
	table->watches = g_ptr_array_new();
	table->by_pid = g_hash_table_new(NULL, NULL);
	table->ended = g_ptr_array_new();
	table->finishing = g_ptr_array_new();
	table->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	table->epoll_source = g_unix_fd_add(table->epoll_fd, G_IO_IN, on_pidfds, table);
	table->on_end = on_end;
	table->context = context;
	return table;
}

int process_table_close(struct process_table *table)
{
	int first_err = 0;

	g_ptr_array_extend_and_steal(table->watches, table->finishing);
	for (guint i = 0; i < table->watches->len; i++)
		watch_free(table->watches->pdata[i]);
	/* Last first: a command's view gives the terminal back before the files report progress. */
	for (guint i = table->sinks->len; i-- > 0;) {
		struct sink *sink = table->sinks->pdata[i];
		int err = sink->close(sink);

		first_err = first_err ? first_err : err;
	}
	g_source_remove(table->epoll_source);
	close(table->epoll_fd);
	g_ptr_array_unref(table->sinks);
	g_ptr_array_unref(table->watches);
	g_ptr_array_unref(table->ended);
	g_hash_table_unref(table->by_pid);
	process_unref(table->victims.latest);
	g_free(table);
	return first_err;
}

void process_table_add_sink(struct process_table *table, struct sink *sink)
{
	g_ptr_array_add(table->sinks, sink);
}

struct watch *process_table_add(struct process_table *table, struct target *target,
				enum process_role role)
{
	struct watch *watch = watch_new(target, role, table->settings);
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watch };

	watch->process->id = ++table->last_id;
	g_ptr_array_add(table->watches, watch);
	g_hash_table_insert(table->by_pid, GINT_TO_POINTER(target_pid(target)), watch);
	if (epoll_ctl(table->epoll_fd, EPOLL_CTL_ADD, target_pidfd(target), &event) != 0)
		process_table_note_end(table, watch);
	return watch;
}

struct watch *process_table_find(const struct process_table *table, pid_t pid)
{
	return g_hash_table_lookup(table->by_pid, GINT_TO_POINTER(pid));
}

const GPtrArray *process_table_watches(const struct process_table *table)
{
	return table->watches;
}

static void stop_polling(struct process_table *table, struct watch *watch)
{
	epoll_ctl(table->epoll_fd, EPOLL_CTL_DEL, target_pidfd(watch->process->target), NULL);
}

void process_table_note_end(struct process_table *table, struct watch *watch)
{
	if (watch->ended)
		return;
	watch->ended = true;
	stop_polling(table, watch);
	g_ptr_array_add(table->ended, watch);
}

unsigned process_table_count_ended(struct process_table *table)
{
	struct epoll_event events[64];

	for (int count;
	     (count = epoll_wait(table->epoll_fd, events, G_N_ELEMENTS(events), 0)) > 0;) {
		for (int i = 0; i < count; i++)
			process_table_note_end(table, events[i].data.ptr);
	}
	return table->ended->len;
}

static void retire(struct process_table *table, struct watch *watch)
{
	struct process *process = watch->process;
	bool asked_for = process_is_principal(process) || process->role == ROLE_DESCENDANT;

	g_ptr_array_remove(table->watches, watch);
	g_hash_table_remove(table->by_pid, GINT_TO_POINTER(process->pid));
	if (!watch->announced && !asked_for) {
		watch_free(watch);
		return;
	}
	watch_end(watch);
	if (watch->dormant)
		watch_free(watch);
	else
		g_ptr_array_add(table->finishing, watch);
}

void process_table_retire_ended(struct process_table *table, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		retire(table, table->ended->pdata[i]);
	if (count)
		g_ptr_array_remove_range(table->ended, 0, count);
}

void process_table_retire_all(struct process_table *table)
{
	g_ptr_array_set_size(table->ended, 0);
	while (table->watches->len) {
		stop_polling(table, table->watches->pdata[0]);
		retire(table, table->watches->pdata[0]);
	}
}

static void announce(struct process_table *table, struct watch *watch)
{
	watch->announced = true;
	for (guint i = 0; i < table->sinks->len; i++) {
		struct sink *sink = table->sinks->pdata[i];

		if (sink->reading)
			sink->reading(sink, watch->process);
	}
	g_array_set_size(watch->process->new_marks, 0);
}

static void note_victim(struct oom_victims *victims, struct process *process)
{
	victims->doubtful |= process->oom_killed == OOM_UNKNOWN;
	if (process->oom_killed != OOM_KILLED)
		return;
	victims->count++;
	if (victims->latest && process->oom_kill->larger_pid)
		return;
	process_unref(victims->latest);
	victims->latest = process_ref(process);
}

struct oom_victims process_table_victims(const struct process_table *table)
{
	return table->victims;
}

bool process_table_finish(struct process_table *table)
{
	guint kept = 0;

	for (guint i = 0; i < table->finishing->len; i++) {
		struct watch *watch = table->finishing->pdata[i];

		if (!watch_finish(watch)) {
			table->finishing->pdata[kept++] = watch;
			continue;
		}
		note_victim(&table->victims, watch->process);
		announce(table, watch);
		for (guint j = 0; j < table->sinks->len; j++) {
			struct sink *sink = table->sinks->pdata[j];

			if (sink->ended)
				sink->ended(sink, watch->process);
		}
		watch_free(watch);
	}
	g_ptr_array_set_size(table->finishing, (int)kept);
	return kept > 0;
}

void process_table_read(struct process_table *table, const struct mark *mark)
{
	for (guint i = 0; i < table->watches->len; i++) {
		struct watch *watch = table->watches->pdata[i];
		struct process *process = watch->process;

		if (!watch_read(watch))
			continue;
		if (mark) {
			struct mark own = *mark;

			own.balance_bytes = process->now.balance_bytes;
			g_array_append_val(process->new_marks, own);
		}
		announce(table, watch);
	}
}

void process_table_read_before_exec(struct process_table *table, struct watch *watch)
{
	if (watch_read_before_exec(watch))
		announce(table, watch);
}

void process_table_announce_group(struct process_table *table, const struct group *group)
{
	for (guint i = 0; i < table->sinks->len; i++) {
		struct sink *sink = table->sinks->pdata[i];

		if (sink->group)
			sink->group(sink, group);
	}
}

void process_table_tick(struct process_table *table)
{
	g_autoptr(GPtrArray) running = g_ptr_array_sized_new(table->watches->len);

	for (guint i = 0; i < table->watches->len; i++) {
		struct watch *watch = table->watches->pdata[i];

		if (watch->announced && !watch->ended)
			g_ptr_array_add(running, watch->process);
	}
	for (guint i = 0; i < table->sinks->len; i++) {
		struct sink *sink = table->sinks->pdata[i];

		if (sink->tick)
			sink->tick(sink, running);
	}
}
