#include "sources/descriptors/survey.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/name_groups.h"
#include "base/text.h"
#include "shim/format.h"
#include "sources/descriptors/sockets.h"
#include "target/memory.h"
#include "target/tmpfs.h"

enum { LISTED_GROUPS = 8, STAT_BLOCK_BYTES = 512 };

static const char MEMFD[] = "/memfd:", DELETED[] = " (deleted)", SOCKET[] = "socket:[";
static const char PIPE[] = "pipe:[", ANON_INODE[] = "anon_inode:";

struct open_file {
	struct series_member member;
	enum descriptor_kind kind;
	dev_t device;
	ino_t inode;
	int64_t descriptors;
	int64_t bytes;
};

struct descriptor_pass {
	int folder; /* /proc/PID/fd */
	struct tmpfs_mounts mounts;
	GArray *files; /* struct open_file */
	GStringChunk *names;
	struct socket_set *sockets;
	GHashTable *objects; /* how many there are of each kind; the keys are in names */
};

static void add_file(struct descriptor_pass *pass, const char *entry, char *path)
{
	bool is_memfd = g_str_has_prefix(path, MEMFD);
	struct open_file file = { .kind = DESCRIPTOR_TMPFS, .descriptors = 1 };
	struct statx stat;

	/* With this flag, a network's file system answers from its cache. */
	if (statx(pass->folder, entry, AT_STATX_DONT_SYNC,
		  STATX_TYPE | STATX_INO | STATX_BLOCKS | STATX_NLINK, &stat) != 0 ||
	    !S_ISREG(stat.stx_mode) || !stat.stx_blocks)
		return;
	file.device = makedev(stat.stx_dev_major, stat.stx_dev_minor);
	file.inode = stat.stx_ino;
	file.bytes = (int64_t)stat.stx_blocks * STAT_BLOCK_BYTES;
	if (is_memfd ? stat.stx_dev_major != 0 : !tmpfs_has_device(&pass->mounts, file.device))
		return;
	if (!stat.stx_nlink && g_str_has_suffix(path, DELETED)) {
		path[strlen(path) - strlen(DELETED)] = '\0';
		file.kind = is_memfd ? DESCRIPTOR_MEMFD : DESCRIPTOR_DELETED;
	}
	file.member.name =
		g_string_chunk_insert(pass->names, path + (is_memfd ? strlen(MEMFD) : 0));
	if (!is_memfd || !g_str_equal(file.member.name, FORMAT_NAME))
		g_array_append_val(pass->files, file);
}

/* The kind is like "pipe", "inotify" or "[eventpoll]". */
static void add_object(struct descriptor_pass *pass, const char *kind)
{
	char *key = g_string_chunk_insert_const(pass->names, kind + (kind[0] == '['));
	size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(pass->objects, key));

	g_hash_table_insert(pass->objects, key, GSIZE_TO_POINTER(count + 1));
}

static void count_objects(GHashTable *objects, struct descriptor_survey *survey)
{
	GHashTableIter each;
	size_t most = 0;
	void *kind, *count;

	survey->objects = 0;
	for (g_hash_table_iter_init(&each, objects);
	     g_hash_table_iter_next(&each, &kind, &count);) {
		survey->objects += (figure)GPOINTER_TO_SIZE(count);
		if (GPOINTER_TO_SIZE(count) > most) {
			most = GPOINTER_TO_SIZE(count);
			text_copy(survey->object_kind, sizeof(survey->object_kind), kind,
				  (ssize_t)strcspn(kind, "]"));
		}
	}
}

static int read_descriptors(struct descriptor_pass *pass, const struct job *job)
{
	DIR *folder = fdopendir(pass->folder);
	char path[PATH_MAX];
	int err = 0;

	if (!folder) {
		close(pass->folder);
		return -ENOMEM;
	}
	for (const struct dirent *entry; !err && (entry = readdir(folder));) {
		ssize_t length = readlinkat(pass->folder, entry->d_name, path, sizeof(path) - 1);

		if (length < 0 && (errno == EACCES || errno == EPERM))
			err = -EACCES;
		else if (job && job_cancelled(job))
			err = -ECANCELED;
		path[MAX(length, 0)] = '\0';
		if (path[0] == '/')
			add_file(pass, entry->d_name, path);
		else if (g_str_has_prefix(path, SOCKET))
			socket_set_add(pass->sockets, strtoul(path + strlen(SOCKET), NULL, 10),
				       pass->folder, entry->d_name);
		else if (g_str_has_prefix(path, PIPE))
			add_object(pass, "pipe");
		else if (g_str_has_prefix(path, ANON_INODE))
			add_object(pass, path + strlen(ANON_INODE));
	}
	closedir(folder);
	return err;
}

static int by_identity(const void *left, const void *right)
{
	const struct open_file *a = left, *b = right;

	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	return (a->inode > b->inode) - (a->inode < b->inode);
}

/* A file that is open twice holds its memory once. */
static void merge_duplicates(GArray *files)
{
	struct open_file *all = (struct open_file *)files->data;
	size_t kept = 0;

	g_array_sort(files, by_identity);
	for (size_t i = 0; i < files->len; i++) {
		if (kept && !by_identity(&all[kept - 1], &all[i]))
			all[kept - 1].descriptors++;
		else
			all[kept++] = all[i];
	}
	g_array_set_size(files, kept);
}

static int subtract_mapped_pages(const struct target *target, const struct job *job, GArray *files)
{
	struct memory *memory;
	int err = memory_open(target, job, &memory);

	for (size_t i = 0; !err && i < memory_maps(memory)->len; i++) {
		const struct mapping *mapping =
			&g_array_index(memory_maps(memory), struct mapping, i);
		struct open_file key = { .device = mapping->device, .inode = mapping->inode };
		struct open_file *file =
			bsearch(&key, files->data, files->len, sizeof(key), by_identity);

		if (!file)
			continue;
		file->bytes -= memory_count(memory, mapping->start, mapping->end, PAGES_BACKED);
		file->bytes = MAX(file->bytes, 0);
	}
	err = err ? err : memory_check(memory);
	memory_close(memory);
	return err;
}

static int by_group(const void *left, const void *right)
{
	const struct open_file *a = left, *b = right;

	return a->kind != b->kind ? (int)a->kind - (int)b->kind
				  : strcmp(a->member.group, b->member.group);
}

static void add_file_groups(GArray *files, struct descriptor_survey *survey)
{
	GStringChunk *patterns = name_groups_find(files);
	struct descriptor_group group = { 0 };

	survey->open_file_bytes = 0;
	g_array_sort(files, by_group);
	for (size_t i = 0; i < files->len; i++) {
		const struct open_file *file = &g_array_index(files, struct open_file, i);

		survey->open_file_bytes += file->bytes;
		group.bytes += file->bytes;
		group.count += file->descriptors;
		if (i + 1 < files->len && !by_group(file, file + 1))
			continue;
		group.kind = file->kind;
		text_copy(group.name, sizeof(group.name), file->member.group, -1);
		g_array_append_val(survey->groups, group);
		group = (struct descriptor_group){ 0 };
	}
	g_string_chunk_free(patterns);
}

static int by_falling_bytes(const void *left, const void *right)
{
	const struct descriptor_group *a = left, *b = right;

	return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

int descriptors_survey(const struct target *target, const struct job *job, bool maps_shared_memory,
		       struct descriptor_survey *survey)
{
	struct descriptor_pass pass = { target_open_proc(target, "fd"), .mounts.target = target };
	int err;

	if (pass.folder < 0)
		return pass.folder;
	pass.files = g_array_new(FALSE, FALSE, sizeof(struct open_file));
	pass.names = g_string_chunk_new(4096);
	pass.sockets = socket_set_new();
	pass.objects = g_hash_table_new(NULL, NULL);
	err = read_descriptors(&pass, job);
	merge_duplicates(pass.files);
	if (!err && maps_shared_memory && pass.files->len)
		err = subtract_mapped_pages(target, job, pass.files);
	if (!err) {
		add_file_groups(pass.files, survey);
		count_objects(pass.objects, survey);
		survey->socket_error = socket_set_measure(pass.sockets, target, survey->groups,
							  &survey->socket_bytes);
		g_array_sort(survey->groups, by_falling_bytes);
		g_array_set_size(survey->groups, MIN(survey->groups->len, LISTED_GROUPS));
	}
	g_hash_table_unref(pass.objects);
	socket_set_free(pass.sockets);
	g_string_chunk_free(pass.names);
	g_array_unref(pass.files);
	tmpfs_mounts_clear(&pass.mounts);

	/* An ending process loses its memory first, and then its descriptors. */
	g_autofree char *statm = NULL;

	return target_read_proc(target, "statm", &statm) || statm[0] == '0' ? -ESRCH : err;
}
