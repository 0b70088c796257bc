#include "recording/writer.h"

#include <signal.h>
#include <string.h>

#include "base/diag.h"
#include "recording/snapshot.h"

enum {
	COMMIT_PERIOD_US = 400 * 1000,		/* so that a kill costs under a second */
	CHECKPOINT_PERIOD_US = 5 * 1000 * 1000, /* each one waits for the disk */
	HURRY_BYTES = 4 << 20,
	BACKLOG_LIMIT_BYTES = 32 << 20,
};

/* With neither a row nor sites, it deletes the owner's rows. */
struct pending_row {
	const struct table *table;
	int64_t id;
	int64_t owner;
	void *row;
	struct sites *sites;
};

struct batch {
	GArray *changes;
	size_t bytes;
};

struct row_writer {
	const char *path;
	struct claim *claim;
	GThread *thread;
	struct batch draft; /* only the loop's thread uses it */

	GMutex lock; /* over the three that follow */
	struct batch submitted;
	size_t backlog_bytes; /* submitted, or taken and not yet committed */
	bool finishing;
	GCond wake;

	/* Only the writer's thread uses these, until it is joined. */
	struct batch taken;
	struct store *store;
	int64_t checkpoint_us;
	bool stored_any;
	char *failure; /* of the latest commit */
};

static void batch_move(struct batch *to, struct batch *from)
{
	g_array_append_vals(to->changes, from->changes->data, from->changes->len);
	g_array_set_size(from->changes, 0);
	to->bytes += from->bytes;
	from->bytes = 0;
}

static void batch_empty(struct batch *batch)
{
	for (guint i = 0; i < batch->changes->len; i++) {
		struct pending_row *change = &g_array_index(batch->changes, struct pending_row, i);

		if (change->row)
			table_free_strings(change->table, change->row);
		g_free(change->row);
		sites_unref(change->sites);
	}
	g_array_set_size(batch->changes, 0);
	batch->bytes = 0;
}

static const char *name_of(const struct row_writer *writer)
{
	return writer->path ? writer->path : "the temporary recording";
}

static void apply(struct store *store, const struct pending_row *change)
{
	if (change->table == &table_processes && change->row &&
	    process_is_estimated(&((const struct process_row *)change->row)->process))
		store_set_version(store, RECORDING_VERSION_ESTIMATED);
	if (change->sites)
		snapshot_put(store, change->id, change->owner, change->sites);
	else if (change->row)
		store_put(store, change->table, change->id, change->owner, change->row);
	else
		store_delete_owned(store, change->table, change->owner);
}

/* Returns why it failed, or NULL. */
static const char *commit(struct row_writer *writer)
{
	if (!writer->store) {
		int err = writer->claim ? claim_empty(writer->claim) : 0;

		if (err)
			return strerror(-err);
		writer->store = store_create(writer->path);
		writer->checkpoint_us = g_get_monotonic_time();
	}
	store_begin(writer->store);
	for (guint i = 0; i < writer->taken.changes->len; i++)
		apply(writer->store, &g_array_index(writer->taken.changes, struct pending_row, i));
	if (!store_commit(writer->store))
		return store_error(writer->store);
	writer->stored_any = true;
	if (g_get_monotonic_time() - writer->checkpoint_us >= CHECKPOINT_PERIOD_US) {
		store_checkpoint(writer->store);
		writer->checkpoint_us = g_get_monotonic_time();
	}
	return NULL;
}

/* Returns how many bytes of the backlog it cleared. */
static size_t store_taken(struct row_writer *writer, bool last)
{
	size_t bytes = writer->taken.bytes;
	const char *failure = bytes ? commit(writer) : NULL;

	if (failure && !writer->failure && !last)
		diag_warning("cannot write %s: %s; it keeps what it has, and will be tried again",
			     name_of(writer), failure);
	g_free(writer->failure);
	writer->failure = g_strdup(failure);
	if (failure)
		return 0;
	batch_empty(&writer->taken);
	return bytes;
}

static void *write_until_finished(void *data)
{
	struct row_writer *writer = data;
	int64_t due_us = 0;
	sigset_t all;

	/* With SIGXFSZ blocked, a limit on file size shows as an ordinary failed write. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	g_mutex_lock(&writer->lock);
	for (bool last = false; !last;) {
		while (!writer->finishing && writer->submitted.bytes < HURRY_BYTES &&
		       g_cond_wait_until(&writer->wake, &writer->lock, due_us))
			;
		due_us = g_get_monotonic_time() + COMMIT_PERIOD_US;
		last = writer->finishing;
		batch_move(&writer->taken, &writer->submitted);
		g_mutex_unlock(&writer->lock);

		size_t cleared_bytes = store_taken(writer, last);

		g_mutex_lock(&writer->lock);
		writer->backlog_bytes -= cleared_bytes;
	}
	g_mutex_unlock(&writer->lock);
	return NULL;
}

struct row_writer *writer_start(const char *path, struct claim *claim)
{
	struct row_writer *writer = g_new0(struct row_writer, 1);

	writer->path = path;
	writer->claim = claim;
	writer->draft.changes = g_array_new(FALSE, FALSE, sizeof(struct pending_row));
	writer->submitted.changes = g_array_new(FALSE, FALSE, sizeof(struct pending_row));
	writer->taken.changes = g_array_new(FALSE, FALSE, sizeof(struct pending_row));
	g_mutex_init(&writer->lock);
	g_cond_init(&writer->wake);
	return writer;
}

static void add(struct row_writer *writer, struct pending_row change, size_t bytes)
{
	g_array_append_val(writer->draft.changes, change);
	writer->draft.bytes += sizeof(change) + bytes;
}

void writer_put(struct row_writer *writer, const struct table *table, int64_t id, int64_t owner,
		const void *row)
{
	add(writer, (struct pending_row){ table, id, owner, table_copy(table, row), NULL },
	    table->row_bytes);
}

void writer_delete_owned(struct row_writer *writer, const struct table *table, int64_t owner)
{
	add(writer, (struct pending_row){ .table = table, .owner = owner }, 0);
}

void writer_put_snapshot(struct row_writer *writer, int64_t id, int64_t process_id,
			 struct sites *sites)
{
	size_t bytes = sites->list->len * sizeof(struct site);

	for (guint i = 0; i < sites->list->len; i++)
		bytes += g_array_index(sites->list, struct site, i).frames->len *
			 sizeof(struct frame);
	add(writer,
	    (struct pending_row){ .id = id, .owner = process_id, .sites = sites_ref(sites) },
	    bytes);
}

void writer_submit(struct row_writer *writer)
{
	g_mutex_lock(&writer->lock);
	writer->backlog_bytes += writer->draft.bytes;
	batch_move(&writer->submitted, &writer->draft);
	if (writer->submitted.bytes >= HURRY_BYTES)
		g_cond_signal(&writer->wake);
	g_mutex_unlock(&writer->lock);
	if (!writer->thread)
		writer->thread = g_thread_new("recording", write_until_finished, writer);
}

bool writer_is_behind(struct row_writer *writer)
{
	g_mutex_lock(&writer->lock);

	bool behind = writer->backlog_bytes > BACKLOG_LIMIT_BYTES;

	g_mutex_unlock(&writer->lock);
	return behind;
}

int writer_finish(struct row_writer *writer, struct store **store)
{
	writer_submit(writer);
	g_mutex_lock(&writer->lock);
	writer->finishing = true;
	g_cond_signal(&writer->wake);
	g_mutex_unlock(&writer->lock);
	g_thread_join(writer->thread);

	int err = writer->failure ? -EIO : 0;

	if (err)
		diag_error("cannot complete %s: %s", name_of(writer), writer->failure);
	if (err && writer->stored_any)
		diag_hint("it holds the run up to the first failed write");
	if (!writer->stored_any)
		g_clear_pointer(&writer->store, store_close);
	*store = writer->store;
	batch_empty(&writer->taken);
	g_array_unref(writer->draft.changes);
	g_array_unref(writer->submitted.changes);
	g_array_unref(writer->taken.changes);
	g_mutex_clear(&writer->lock);
	g_cond_clear(&writer->wake);
	g_free(writer->failure);
	g_free(writer);
	return err;
}
