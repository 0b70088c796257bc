#include "collector/process_table.h"

#include <glib-unix.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "target/target.h"

struct roster {
	const struct settings *settings;
	GPtrArray *sinks;
	GPtrArray *watches;   /* in order of discovery */
	GHashTable *by_pid;   /* the same */
	GPtrArray *ended;     /* those of them that have ended, in the order noticed */
	GPtrArray *finishing; /* retired, and waiting for their sources */
	uint64_t last_id;
	int epoll_fd; /* of every pidfd, so that the loop polls one descriptor */
	guint epoll_source;
	void (*on_end)(void *context);
	void *context;
};

static gboolean on_pidfds(int fd, GIOCondition condition, void *context)
{
	struct roster *roster = context;

	(void)fd;
	(void)condition;
	roster->on_end(roster->context);
	return G_SOURCE_CONTINUE;
}

struct roster *roster_new(const struct settings *settings, void (*on_end)(void *context),
			  void *context)
{
	struct roster *roster = g_new0(struct roster, 1);

	roster->settings = settings;
	roster->sinks = g_ptr_array_new();
	roster->watches = g_ptr_array_new();
	roster->by_pid = g_hash_table_new(NULL, NULL);
	roster->ended = g_ptr_array_new();
	roster->finishing = g_ptr_array_new();
	roster->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	roster->epoll_source = g_unix_fd_add(roster->epoll_fd, G_IO_IN, on_pidfds, roster);
	roster->on_end = on_end;
	roster->context = context;
	return roster;
}

int roster_close(struct roster *roster)
{
	int first_err = 0;

	g_ptr_array_extend_and_steal(roster->watches, roster->finishing);
	for (guint i = 0; i < roster->watches->len; i++)
		watch_free(roster->watches->pdata[i]);
	/* Last first: a command's view gives the terminal back before the files report progress. */
	for (guint i = roster->sinks->len; i-- > 0;) {
		struct sink *sink = roster->sinks->pdata[i];
		int err = sink->close(sink);

		first_err = first_err ? first_err : err;
	}
	g_source_remove(roster->epoll_source);
	close(roster->epoll_fd);
	g_ptr_array_unref(roster->sinks);
	g_ptr_array_unref(roster->watches);
	g_ptr_array_unref(roster->ended);
	g_hash_table_unref(roster->by_pid);
	g_free(roster);
	return first_err;
}

void roster_add_sink(struct roster *roster, struct sink *sink)
{
	g_ptr_array_add(roster->sinks, sink);
}

struct watch *roster_add(struct roster *roster, struct target *target, enum process_role role)
{
	struct watch *watch = watch_new(target, role, roster->settings);
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watch };

	watch->process->id = ++roster->last_id;
	g_ptr_array_add(roster->watches, watch);
	g_hash_table_insert(roster->by_pid, GINT_TO_POINTER(target_pid(target)), watch);
	if (epoll_ctl(roster->epoll_fd, EPOLL_CTL_ADD, target_pidfd(target), &event) != 0)
		roster_note_end(roster, watch);
	return watch;
}

struct watch *roster_find(const struct roster *roster, pid_t pid)
{
	return g_hash_table_lookup(roster->by_pid, GINT_TO_POINTER(pid));
}

const GPtrArray *roster_watches(const struct roster *roster)
{
	return roster->watches;
}

static void stop_polling(struct roster *roster, struct watch *watch)
{
	epoll_ctl(roster->epoll_fd, EPOLL_CTL_DEL, target_pidfd(watch->process->target), NULL);
}

void roster_note_end(struct roster *roster, struct watch *watch)
{
	if (watch->ended)
		return;
	watch->ended = true;
	stop_polling(roster, watch);
	g_ptr_array_add(roster->ended, watch);
}

unsigned roster_count_ended(struct roster *roster)
{
	struct epoll_event events[64];

	for (int count;
	     (count = epoll_wait(roster->epoll_fd, events, G_N_ELEMENTS(events), 0)) > 0;) {
		for (int i = 0; i < count; i++)
			roster_note_end(roster, events[i].data.ptr);
	}
	return roster->ended->len;
}

static void retire(struct roster *roster, struct watch *watch)
{
	struct process *process = watch->process;
	bool asked_for = process_is_principal(process) || process->role == ROLE_DESCENDANT;

	g_ptr_array_remove(roster->watches, watch);
	g_hash_table_remove(roster->by_pid, GINT_TO_POINTER(process->pid));
	if (!watch->announced && !asked_for) {
		watch_free(watch);
		return;
	}
	watch_end(watch);
	if (watch->dormant)
		watch_free(watch);
	else
		g_ptr_array_add(roster->finishing, watch);
}

void roster_retire_ended(struct roster *roster, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		retire(roster, roster->ended->pdata[i]);
	if (count)
		g_ptr_array_remove_range(roster->ended, 0, count);
}

void roster_retire_all(struct roster *roster)
{
	g_ptr_array_set_size(roster->ended, 0);
	while (roster->watches->len) {
		stop_polling(roster, roster->watches->pdata[0]);
		retire(roster, roster->watches->pdata[0]);
	}
}

static void announce(struct roster *roster, struct watch *watch)
{
	watch->announced = true;
	for (guint i = 0; i < roster->sinks->len; i++) {
		struct sink *sink = roster->sinks->pdata[i];

		if (sink->reading)
			sink->reading(sink, watch->process);
	}
	g_array_set_size(watch->process->new_marks, 0);
}

bool roster_finish(struct roster *roster)
{
	guint kept = 0;

	for (guint i = 0; i < roster->finishing->len; i++) {
		struct watch *watch = roster->finishing->pdata[i];

		if (!watch_finish(watch)) {
			roster->finishing->pdata[kept++] = watch;
			continue;
		}
		announce(roster, watch);
		for (guint j = 0; j < roster->sinks->len; j++) {
			struct sink *sink = roster->sinks->pdata[j];

			if (sink->ended)
				sink->ended(sink, watch->process);
		}
		watch_free(watch);
	}
	g_ptr_array_set_size(roster->finishing, (int)kept);
	return kept > 0;
}

void roster_read(struct roster *roster, const struct mark *mark)
{
	for (guint i = 0; i < roster->watches->len; i++) {
		struct watch *watch = roster->watches->pdata[i];
		struct process *process = watch->process;

		if (!watch_read(watch))
			continue;
		if (mark) {
			struct mark own = *mark;

			own.balance_bytes = process->now.balance_bytes;
			g_array_append_val(process->new_marks, own);
		}
		announce(roster, watch);
	}
}

void roster_read_before_exec(struct roster *roster, struct watch *watch)
{
	if (watch_read_before_exec(watch))
		announce(roster, watch);
}

void roster_tick(struct roster *roster)
{
	g_autoptr(GPtrArray) running = g_ptr_array_sized_new(roster->watches->len);

	for (guint i = 0; i < roster->watches->len; i++) {
		struct watch *watch = roster->watches->pdata[i];

		if (watch->announced && !watch->ended)
			g_ptr_array_add(running, watch->process);
	}
	for (guint i = 0; i < roster->sinks->len; i++) {
		struct sink *sink = roster->sinks->pdata[i];

		if (sink->tick)
			sink->tick(sink, running);
	}
}
