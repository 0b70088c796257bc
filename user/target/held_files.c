#include "target/held_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.h"

enum { LEAST_BYTES = 1 << 20, MAX_ENTRIES = 50 * 1000, MAX_DEPTH = 16, WINDOW_PAGES = 16384 };
#define MAX_EXAMINED_BYTES (INT64_C(256) << 30)

struct file_search {
	const struct job *job;
	GArray *holders;
	GHashTable *seen; /* files, or file systems */
	int entries_left;
	int64_t bytes_left;
};

static bool may_go_on(struct file_search *search)
{
	return search->entries_left-- > 0 && !(search->job && job_cancelled(search->job));
}

static bool is_new(struct file_search *search, const struct statx *status, uint64_t inode)
{
	return g_hash_table_add(search->seen,
				g_strdup_printf("%u:%u:%" G_GUINT64_FORMAT, status->stx_dev_major,
						status->stx_dev_minor, inode));
}

/* Never asks a server, and never follows a link. */
static bool examine(int folder, const char *name, struct statx *status)
{
	return statx(folder, name,
		     AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC,
		     STATX_BASIC_STATS, status) == 0;
}

static void add(struct file_search *search, struct charge_holder holder, const char *name)
{
	text_copy(holder.name, sizeof(holder.name), name, -1);
	if (holder.bytes >= LEAST_BYTES)
		g_array_append_val(search->holders, holder);
}

/* The set of the ids of the mounts whose files can be opened without waiting. */
static GHashTable *local_mounts(const struct target *target)
{
	static const char *const types[] = { "ext2", "ext3",	"ext4",	 "xfs", "btrfs",
					     "f2fs", "overlay", "erofs", NULL };
	GHashTable *mounts = g_hash_table_new(NULL, NULL);
	g_autofree char *mountinfo = NULL;
	g_auto(GStrv) lines = g_strsplit(
		target_read_proc(target, "mountinfo", &mountinfo) ? "" : mountinfo, "\n", -1);

	for (char **line = lines; *line; line++) {
		const char *rest = strstr(*line, " - ");
		g_autofree char *type = rest ? g_strndup(rest + 3, strcspn(rest + 3, " ")) : NULL;

		if (type && g_strv_contains(types, type))
			g_hash_table_add(mounts,
					 GSIZE_TO_POINTER(g_ascii_strtoull(*line, NULL, 10)));
	}
	return mounts;
}

/* Opening a file breaks a lease on it, which sends its holder a signal. */
static bool may_open(const struct target *target, const char *descriptor, GHashTable *mounts)
{
	g_autofree char *name = g_strconcat("fdinfo/", descriptor, NULL);
	g_autofree char *info = NULL;
	const char *mount =
		target_read_proc(target, name, &info) ? NULL : strstr(info, "\nmnt_id:");

	return mount && !strstr(info, "LEASE") && !strstr(info, "DELEG") &&
	       g_hash_table_contains(mounts, GSIZE_TO_POINTER(g_ascii_strtoull(
						     mount + strlen("\nmnt_id:"), NULL, 10)));
}

/* mincore() reads no page, and leaves the order of reclaim as it was. */
static int64_t cached_bytes(int fd, int64_t file_bytes)
{
	int64_t page_bytes = sysconf(_SC_PAGESIZE), pages = 0;
	unsigned char resident[WINDOW_PAGES];

	for (int64_t at = 0; at < file_bytes; at += WINDOW_PAGES * page_bytes) {
		size_t bytes = MIN(WINDOW_PAGES * page_bytes, file_bytes - at);
		void *window = mmap(NULL, bytes, PROT_NONE, MAP_SHARED, fd, at);

		if (window == MAP_FAILED)
			return 0;
		for (size_t i = 0, known = mincore(window, bytes, resident) ? 0 : bytes;
		     i * page_bytes < known; i++)
			pages += resident[i] & 1;
		munmap(window, bytes);
	}
	return pages * page_bytes;
}

/* The path descriptor pins the file, whatever the target does with its own meanwhile. */
static void add_cached(struct file_search *search, pid_t pid, int path_fd,
		       const struct statx *status)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", path_fd);
	g_autofree char *name = g_file_read_link(link, NULL);
	/* O_NOATIME takes the owner's rights. Without those, mincore() calls every page cached. */
	int fd = open(link, O_RDONLY | O_NONBLOCK | O_NOATIME | O_CLOEXEC);

	if (fd < 0)
		return;
	search->bytes_left -= (int64_t)status->stx_size;
	add(search,
	    (struct charge_holder){ CHARGE_CLEAN_CACHE, pid,
				    .bytes = cached_bytes(fd, (int64_t)status->stx_size) },
	    name ? name : "?");
	close(fd);
}

static void search_descriptors(struct file_search *search, const struct target *target)
{
	int fd = target_open_proc(target, "fd");
	DIR *descriptors = fd < 0 ? NULL : fdopendir(fd);
	g_autoptr(GHashTable) mounts = NULL;

	for (const struct dirent *entry;
	     descriptors && (entry = readdir(descriptors)) && may_go_on(search);) {
		int path_fd = openat(fd, entry->d_name, O_PATH | O_CLOEXEC);
		struct statx status;

		if (path_fd < 0)
			continue;
		if (examine(path_fd, "", &status) && S_ISREG(status.stx_mode) &&
		    status.stx_size >= LEAST_BYTES &&
		    status.stx_size <= (uint64_t)search->bytes_left) {
			mounts = mounts ? mounts : local_mounts(target);
			if (is_new(search, &status, status.stx_ino) &&
			    may_open(target, entry->d_name, mounts))
				add_cached(search, target_pid(target), path_fd, &status);
		}
		close(path_fd);
	}
	if (descriptors)
		closedir(descriptors);
}

void held_files_in_cache(const GPtrArray *targets, const struct job *job, GArray *holders)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct file_search search = { job, holders, seen, MAX_ENTRIES, MAX_EXAMINED_BYTES };

	for (guint i = 0; i < targets->len; i++)
		search_descriptors(&search, targets->pdata[i]);
}

/* A folder is one holder, under the name of its largest file if that is most of it. */
/* NOLINTNEXTLINE(misc-no-recursion): its depth is bounded */
static void search_folder(struct file_search *search, int fd, const char *path, int depth)
{
	DIR *entries = fdopendir(fd);
	struct charge_holder holder = { .row = CHARGE_SHMEM };
	g_autofree char *largest = NULL;
	int64_t largest_bytes = 0, files = 0;
	struct statx folder = { 0 }, status;

	if (!entries) {
		close(fd);
		return;
	}
	examine(fd, "", &folder);
	for (const struct dirent *entry; (entry = readdir(entries)) && may_go_on(search);) {
		if (g_str_equal(entry->d_name, ".") || g_str_equal(entry->d_name, "..") ||
		    !examine(fd, entry->d_name, &status) ||
		    status.stx_dev_major != folder.stx_dev_major ||
		    status.stx_dev_minor != folder.stx_dev_minor)
			continue;

		g_autofree char *child = g_build_filename(path, entry->d_name, NULL);
		int64_t bytes = (int64_t)status.stx_blocks * 512;

		if (S_ISDIR(status.stx_mode) && depth < MAX_DEPTH)
			search_folder(
				search,
				openat(fd, entry->d_name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
				child, depth + 1);
		if (!S_ISREG(status.stx_mode))
			continue;
		files++;
		holder.bytes += bytes;
		if (bytes > largest_bytes) {
			largest_bytes = bytes;
			g_free(largest);
			largest = g_steal_pointer(&child);
		}
	}
	closedir(entries);

	bool is_one = largest_bytes > holder.bytes / 10 * 9;
	g_autofree char *all = g_strdup_printf("%" G_GINT64_FORMAT " files in %s", files, path);

	holder.bytes = is_one ? largest_bytes : holder.bytes;
	add(search, holder, is_one ? largest : all);
}

void held_files_in_tmpfs(pid_t pid, const struct job *job, GArray *holders)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct file_search search = { job, holders, seen, MAX_ENTRIES, 0 };
	g_autofree char *file = g_strdup_printf("/proc/%d/mountinfo", pid);
	g_autofree char *mountinfo = NULL;
	g_auto(GStrv) lines = g_strsplit(
		g_file_get_contents(file, &mountinfo, NULL, NULL) ? mountinfo : "", "\n", -1);

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields =
			strstr(*line, " - tmpfs ") ? g_strsplit(*line, " ", 6) : NULL;

		if (!fields || g_strv_length(fields) != 6)
			continue;

		g_autofree char *mount_point = g_strcompress(fields[4]);
		g_autofree char *path = g_strdup_printf("/proc/%d/root%s", pid, mount_point);
		int fd = open(path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		struct statfs type;
		struct statx status;

		if (fd >= 0 && fstatfs(fd, &type) == 0 && type.f_type == TMPFS_MAGIC &&
		    examine(fd, "", &status) && is_new(&search, &status, status.stx_ino))
			search_folder(&search, fd, mount_point, 0);
		else if (fd >= 0)
			close(fd);
	}
}
