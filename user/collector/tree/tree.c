#include "collector/tree/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/helper.h"
#include "base/shell.h"
#include "base/signals.h"
#include "base/text.h"
#include "collector/tree/exec_log.h"
#include "collector/tree/inbox.h"
#include "collector/tree/launch.h"
#include "shm/segment.h"
#include "target/proc_stat.h"

static const double SCAN_PERIOD_S = 1;
static const double FORGET_AFTER_S = 30;
enum { MAX_DEPTH = 1024 };

struct tree {
	struct process_table *table; /* NULL once detached */
	struct inbox *inbox;
	guint inbox_source;
	struct exec_log *exec_log; /* NULL if the kernel keeps none for us */
	bool execs_unseen;	   /* there is no log, or it has overflowed */
	struct process *command;
	int status;
	uint64_t start_ticks;
	GHashTable *seen; /* pid to the second it joined: news of one can come after its end */
	GHashTable *unfollowed; /* likewise, of those that there was no room for */
	GHashTable *strangers;	/* pids that the last scan found outside the tree */
	double scanned_s;
	void (*on_news)(void *context);
	void *context;
};

static bool was_seen(const struct tree *tree, pid_t pid)
{
	return g_hash_table_contains(tree->seen, GINT_TO_POINTER(pid));
}

static bool is_unfollowed(const struct tree *tree, pid_t pid)
{
	return g_hash_table_contains(tree->unfollowed, GINT_TO_POINTER(pid));
}

/* A third of the descriptors is kept for those already followed, and for the outputs. */
static bool has_room(void)
{
	int lowest_free = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

	if (lowest_free < 0)
		return false;
	close(lowest_free);
	return lowest_free < sysconf(_SC_OPEN_MAX) / 3 * 2;
}

static struct watch *join(struct tree *tree, pid_t pid, enum process_role role)
{
	void *now_s = GINT_TO_POINTER((int)clock_now_s());

	g_hash_table_insert(tree->seen, GINT_TO_POINTER(pid), now_s);

	bool followed = role == ROLE_LAUNCHED || has_room();
	struct watch *watch = process_table_add(
		tree->table, followed ? target_of_descendant(pid) : target_unopened(pid), role);

	if (!followed)
		g_hash_table_insert(tree->unfollowed, GINT_TO_POINTER(pid), now_s);
	watch->unfollowed = !followed;
	watch->execs_unseen = tree->execs_unseen;
	return watch;
}

/* A parent of 0 is one that is not known: any process may then be it. */
static void note_child_of(struct tree *tree, pid_t parent)
{
	const GPtrArray *watches = process_table_watches(tree->table);
	struct watch *watch = process_table_find(tree->table, parent);

	if (watch)
		watch->has_children = true;
	for (guint i = 0; !watch && i < watches->len; i++)
		((struct watch *)watches->pdata[i])->has_children = true;
}

static void set_comm(struct watch *watch, const char *comm)
{
	g_strlcpy(watch->process->comm, comm, sizeof(watch->process->comm));
}

static void expect_exec(struct watch *watch, const char *path, unsigned lacks)
{
	const struct new_program program = new_program_at(path, lacks);

	watch_expect_exec(watch, &program);
}

static void take_segment(struct watch *watch, const struct handoff_message *message, int segment_fd)
{
	struct segment *segment = NULL;
	int err = segment_fd < 0 ? -EMFILE : segment_adopt(segment_fd, &segment);

	if (err) {
		watch_lack_segment(watch, err);
		return;
	}
	/* The page gives ids of the sender's namespace, which is ours if the two agree on its pid.
	 */
	if (!watch->process->ppid && message->sender_pid == watch->process->pid)
		watch->process->ppid = segment_info(segment)->ppid;
	watch_take_segment(watch, segment);
}

static void on_spawn(struct tree *tree, pid_t parent, const struct handoff_message *message,
		     const char *path)
{
	struct watch *watch = process_table_find(tree->table, parent);

	if (watch)
		watch->spawning = new_program_at(path, message->lacks);
	note_child_of(tree, parent);
	if (message->sender_pid != parent || message->value <= 0 || was_seen(tree, message->value))
		return;

	struct watch *child = join(tree, message->value, ROLE_DESCENDANT);

	child->process->ppid = parent;
	expect_exec(child, path, message->lacks);
}

static void on_message(void *context, pid_t sender, const struct handoff_message *message,
		       int segment_fd)
{
	struct tree *tree = context;
	g_autofree char *name = text_clean(message->name, sizeof(message->name));
	struct watch *watch = process_table_find(tree->table, sender);

	if (message->kind == HANDOFF_SPAWNED) {
		on_spawn(tree, sender, message, name);
	} else if (!watch && !is_unfollowed(tree, sender)) {
		watch = join(tree, sender, ROLE_DESCENDANT);
		watch->dormant = true; /* until it has a page, or its exec succeeds */
		note_child_of(tree, 0);
	}

	bool heeded = message->kind != HANDOFF_SPAWNED && watch && !watch->unfollowed;

	if (segment_fd >= 0 && (!heeded || message->kind != HANDOFF_SEGMENT))
		close(segment_fd);
	if (watch && watch->unfollowed && message->kind == HANDOFF_SEGMENT)
		set_comm(watch, name);
	if (!heeded)
		return;
	switch (message->kind) {
	case HANDOFF_SEGMENT:
		/* The image before may have left by an exec that it did not announce. */
		process_table_read_before_exec(tree->table, watch);
		set_comm(watch, name);
		take_segment(watch, message, segment_fd);
		break;
	case HANDOFF_EXEC:
		process_table_read_before_exec(tree->table, watch);
		expect_exec(watch, name, message->lacks);
		break;
	case HANDOFF_EXEC_FAILED:
		watch_cancel_exec(watch);
		break;
	case HANDOFF_NO_SEGMENT:
		set_comm(watch, name);
		watch_lack_segment(watch, message->value > 0 ? -message->value : -EIO);
		break;
	default:
		watch_lack_segment(watch, -EPROTONOSUPPORT);
	}
}

/* Of our own children: not a helper's, nor one from before an exec into accountd. */
static bool child_is_member(const struct tree *tree, const struct proc_stat *stat)
{
	return !shell_owns_session(stat->session) && stat->start_ticks >= tree->start_ticks;
}

static void on_child(void *context, pid_t pid, int wait_status)
{
	struct tree *tree = context;
	struct proc_stat stat;

	if (pid == tree->command->pid && tree->status < 0)
		tree->status = signals_shell_status(wait_status);
	if (tree->table) {
		inbox_drain(tree->inbox);

		struct watch *watch = process_table_find(tree->table, pid);

		if (!watch && !was_seen(tree, pid) && !helper_has_pid(pid) &&
		    proc_stat_read(pid, &stat) == 0 && !stat.forked &&
		    child_is_member(tree, &stat)) {
			watch = join(tree, pid, ROLE_DESCENDANT);
			set_comm(watch, stat.comm);
		}
		if (watch && tree->execs_unseen && proc_stat_read(pid, &stat) == 0)
			watch_examine_zombie(watch, &stat);
		if (watch) {
			watch->wait_status = wait_status;
			process_table_note_end(tree->table, watch);
		}
	}
	tree->on_news(tree->context);
}

static gboolean on_inbox(int fd, GIOCondition condition, void *context)
{
	struct tree *tree = context;

	(void)fd;
	(void)condition;
	tree->on_news(tree->context);
	return G_SOURCE_CONTINUE;
}

static void on_fork(void *context, pid_t command)
{
	struct tree *tree = context;

	tree->exec_log = exec_log_open(command, tree->on_news, tree->context);
	tree->execs_unseen = !tree->exec_log;
}

int tree_launch(struct process_table *table, const struct settings *settings, char *const argv[],
		void (*on_news)(void *context), void *context, struct tree **out)
{
	struct tree *tree = g_new0(struct tree, 1);
	struct proc_stat stat = { 0 };

	tree->on_news = on_news;
	tree->context = context;
	tree->inbox = inbox_open(on_message, tree);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signals_catch_orders();

	pid_t pid = tree->inbox ? launch_command(argv, inbox_address(tree->inbox), settings,
						 on_fork, tree)
				: -EIO;

	if (pid < 0) {
		g_clear_pointer(&tree->inbox, inbox_close);
		g_clear_pointer(&tree->exec_log, exec_log_close);
		g_free(tree);
		return pid;
	}
	signals_forward_to(pid);
	proc_stat_read(pid, &stat);
	tree->table = table;
	tree->status = -1;
	tree->start_ticks = stat.start_ticks;
	tree->seen = g_hash_table_new(NULL, NULL);
	tree->unfollowed = g_hash_table_new(NULL, NULL);
	tree->strangers = g_hash_table_new(NULL, NULL);
	tree->scanned_s = clock_now_s();
	tree->inbox_source = g_unix_fd_add(inbox_fd(tree->inbox), G_IO_IN, on_inbox, tree);
	signals_expect_child(0, on_child, tree);

	struct watch *watch = join(tree, pid, ROLE_LAUNCHED);

	tree->command = process_ref(watch->process);
	tree->command->ppid = getpid();

	g_autofree char *path = g_find_program_in_path(argv[0]);

	expect_exec(watch, path ? path : argv[0], 0);
	*out = tree;
	return 0;
}

void tree_detach(struct tree *tree)
{
	tree->table = NULL;
	g_clear_handle_id(&tree->inbox_source, g_source_remove);
	g_clear_pointer(&tree->inbox, inbox_close);
	g_clear_pointer(&tree->exec_log, exec_log_close);
}

void tree_close(struct tree *tree)
{
	tree_detach(tree);
	signals_forget_child(0);
	process_unref(tree->command);
	g_hash_table_unref(tree->seen);
	g_hash_table_unref(tree->unfollowed);
	g_hash_table_unref(tree->strangers);
	g_free(tree);
}

struct process *tree_command(const struct tree *tree)
{
	return tree->command;
}

int tree_status(const struct tree *tree)
{
	return tree->status;
}

static void take_exec(struct tree *tree, const struct logged_exec *exec)
{
	struct watch *watch = process_table_find(tree->table, exec->pid);
	bool is_new = !watch;

	if (is_new && is_unfollowed(tree, exec->pid))
		return;
	if (is_new) {
		watch = join(tree, exec->pid, ROLE_DESCENDANT);
		note_child_of(tree, exec->ppid);
	}
	if (!watch->process->ppid)
		watch->process->ppid = exec->ppid;
	if (!watch_exec_is_news(watch, exec->time_s))
		return;

	const struct watch *parent = process_table_find(tree->table, exec->ppid);

	process_table_read_before_exec(tree->table, watch);
	if (is_new && parent && strcmp(parent->spawning.comm, exec->comm) == 0)
		watch_expect_exec(watch, &parent->spawning);
	else
		expect_exec(watch, exec->comm, 0);
}

static void note_execs_unseen(struct tree *tree)
{
	const GPtrArray *watches = process_table_watches(tree->table);

	tree->execs_unseen = true;
	for (guint i = 0; i < watches->len; i++)
		((struct watch *)watches->pdata[i])->execs_unseen = true;
}

/* The log is read first, so that whatever a process said before an exec is heard before it. */
void tree_gather(struct tree *tree)
{
	g_autoptr(GArray) execs = g_array_new(FALSE, FALSE, sizeof(struct logged_exec));

	if (tree->exec_log && !exec_log_read(tree->exec_log, execs))
		note_execs_unseen(tree);
	inbox_drain(tree->inbox);
	for (guint i = 0; i < execs->len; i++)
		take_exec(tree, &g_array_index(execs, struct logged_exec, i));
	signals_reap();
}

static bool descends(const struct tree *tree, struct proc_stat stat)
{
	for (int depth = 0; depth < MAX_DEPTH; depth++) {
		if (stat.ppid == getpid())
			return child_is_member(tree, &stat);
		if (process_table_find(tree->table, stat.ppid))
			return true;
		if (stat.start_ticks < tree->start_ticks || proc_stat_read(stat.ppid, &stat) != 0)
			break;
	}
	return false;
}

/* Returns false for a stranger. */
static bool consider(struct tree *tree, pid_t pid)
{
	struct proc_stat stat;

	if (process_table_find(tree->table, pid) || is_unfollowed(tree, pid) ||
	    proc_stat_read(pid, &stat) != 0 || stat.zombie)
		return true;
	if (helper_has_pid(pid) || !descends(tree, stat))
		return false;

	const struct watch *parent = process_table_find(tree->table, stat.ppid);
	struct watch *watch = join(tree, pid, ROLE_DESCENDANT);

	watch->process->ppid = stat.ppid;
	note_child_of(tree, stat.ppid);
	set_comm(watch, stat.comm);
	if (stat.forked)
		watch->dormant = !parent || parent->dormant || parent->process->segment;
	else
		expect_exec(watch, stat.comm, 0);
	return true;
}

static gboolean is_long_gone(void *pid, void *joined_s, void *unused)
{
	(void)unused;
	return clock_now_s() > GPOINTER_TO_INT(joined_s) + FORGET_AFTER_S &&
	       kill(GPOINTER_TO_INT(pid), 0) != 0 && errno == ESRCH;
}

void tree_scan(struct tree *tree, bool force)
{
	/* Every descendant is below a child of ours, so with no child there is nothing to find. */
	if (!tree->table ||
	    (force ? !signals_reap() : clock_now_s() < tree->scanned_s + SCAN_PERIOD_S))
		return;

	g_autoptr(GDir) folder = g_dir_open("/proc", 0, NULL);
	g_autoptr(GHashTable) known = g_steal_pointer(&tree->strangers);

	tree->scanned_s = clock_now_s();
	tree->strangers = g_hash_table_new(NULL, NULL);
	for (const char *name; folder && (name = g_dir_read_name(folder));) {
		pid_t pid = (pid_t)strtol(name, NULL, 10);

		if (pid > 0 &&
		    (g_hash_table_contains(known, GINT_TO_POINTER(pid)) || !consider(tree, pid)))
			g_hash_table_add(tree->strangers, GINT_TO_POINTER(pid));
	}
	g_hash_table_foreach_remove(tree->seen, is_long_gone, NULL);
	g_hash_table_foreach_remove(tree->unfollowed, is_long_gone, NULL);
}

void tree_signal(const struct tree *tree, int signal, bool whole_tree)
{
	const GPtrArray *watches =
		whole_tree && tree->table ? process_table_watches(tree->table) : NULL;

	/* Until we reap it, the command's pid cannot be anyone else's. */
	if (tree->status < 0)
		kill(tree->command->pid, signal);
	for (guint i = 0; watches && i < watches->len; i++) {
		const struct process *process = ((struct watch *)watches->pdata[i])->process;

		if (process->role == ROLE_DESCENDANT)
			syscall(SYS_pidfd_send_signal, target_pidfd(process->target), signal, NULL,
				0);
	}
}
