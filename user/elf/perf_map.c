#include "elf/perf_map.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "elf/names.h"
#include "elf/ranges.h"
#include "target/proc_stat.h"

/* No piece of code is larger, which bounds the search for the ones that overlap. */
enum { MAX_CODE_BYTES = 16 << 20, MAX_NEIGHBOURS = 4096 };

struct perf_map {
	const struct target *target;
	char *path; /* NULL if the target had ended */
	figure uid;
	double started_s; /* by CLOCK_REALTIME, as a file's time is */

	bool is_current;
	struct stat status; /* of the file, when it was read */
	char *text;
	GArray *ranges; /* each value is a name in the text */
	uint64_t largest_bytes;
	GStringChunk *strings;
	bool names_interpreted;
};

static double seconds_of(struct timespec time)
{
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double boot_time_s(void)
{
	struct timespec real, since_boot;

	clock_gettime(CLOCK_REALTIME, &real);
	clock_gettime(CLOCK_BOOTTIME, &since_boot);
	return seconds_of(real) - seconds_of(since_boot);
}

/* The last of a process's pids is the one in its own namespace. */
static char *path_for(const char *status)
{
	const char *line = strstr(status, "\nNSpid:");
	g_autofree char *pids = line ? g_strndup(line + 1, strcspn(line + 1, "\n")) : NULL;
	const char *own = pids ? strrchr(pids, '\t') : NULL;

	return own ? g_strdup_printf("/tmp/perf-%s.map", own + 1) : NULL;
}

struct perf_map *perf_map_new(const struct target *target)
{
	struct perf_map *map = g_new0(struct perf_map, 1);
	g_autofree char *status = NULL, *stat_text = NULL;
	struct proc_stat stat;

	map->target = target;
	map->ranges = ranges_new();
	map->strings = g_string_chunk_new(1024);
	if (target_read_proc(target, "status", &status) ||
	    target_read_proc(target, "stat", &stat_text) || proc_stat_parse(stat_text, &stat))
		return map;

	const char *at = status;

	map->uid = proc_next_number(&at, "\nUid:");
	map->path = path_for(status);
	map->started_s = boot_time_s() + (double)stat.start_ticks / (double)sysconf(_SC_CLK_TCK);
	return map;
}

void perf_map_free(struct perf_map *map)
{
	g_free(map->path);
	g_free(map->text);
	g_array_unref(map->ranges);
	g_string_chunk_free(map->strings);
	g_free(map);
}

void perf_map_expire(struct perf_map *map)
{
	map->is_current = false;
}

void perf_map_set_text(struct perf_map *map, char *text)
{
	g_free(map->text);
	map->text = text;
	map->is_current = true;
	map->largest_bytes = 0;
	g_array_set_size(map->ranges, 0);
	/* A line with no end is still being written. */
	for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';

		uint64_t start = g_ascii_strtoull(line, &line, 16);
		uint64_t bytes = g_ascii_strtoull(line, &line, 16);

		if (!g_ascii_isspace(*line) || !*g_strstrip(line) || bytes > MAX_CODE_BYTES)
			continue;
		ranges_add(map->ranges, start, start + bytes, (uintptr_t)line);
		map->largest_bytes = MAX(map->largest_bytes, bytes);
	}
	ranges_sort(map->ranges);
}

static bool is_new_and_sound(const struct perf_map *map, const struct stat *file)
{
	return (file->st_uid == 0 || file->st_uid == map->uid) &&
	       seconds_of(file->st_mtim) >= map->started_s && file->st_size <= PERF_MAP_MAX_BYTES &&
	       (file->st_size != map->status.st_size ||
		seconds_of(file->st_mtim) != seconds_of(map->status.st_mtim));
}

static void refresh(struct perf_map *map)
{
	int fd = map->path ? target_open_path(map->target, map->path) : -1;
	struct stat file;

	map->is_current = true;
	if (fd < 0)
		return;
	if (fstat(fd, &file) == 0 && is_new_and_sound(map, &file)) {
		char *text = g_malloc(file.st_size + 1);
		ssize_t bytes = pread(fd, text, file.st_size, 0);

		text[MAX(bytes, 0)] = '\0';
		map->status = file;
		perf_map_set_text(map, text);
	}
	close(fd);
}

static const char *keep(struct perf_map *map, const char *text)
{
	return text ? g_string_chunk_insert_const(map->strings, text) : NULL;
}

bool perf_map_find(struct perf_map *map, uint64_t address, struct frame *frame)
{
	struct frame found = { 0 };

	if (!map->is_current)
		refresh(map);

	unsigned after = ranges_count_up_to(map->ranges, address);

	for (unsigned i = after; i-- > 0 && after - i <= MAX_NEIGHBOURS;) {
		const struct indexed_range *range =
			&g_array_index(map->ranges, struct indexed_range, i);
		g_autofree char *function = NULL, *file = NULL;

		if (address - range->start >= map->largest_bytes)
			break;
		if (address >= range->end)
			continue;
		names_split_jit((const char *)range->value, &function, &file);
		if (found.function &&
		    (strcmp(found.function, function) != 0 || g_strcmp0(found.file, file) != 0))
			return false;
		map->names_interpreted |= strstr((const char *)range->value, ":~") != NULL;
		found = (struct frame){ .function = keep(map, function), .file = keep(map, file) };
	}
	if (found.function)
		*frame = found;
	return found.function;
}

bool perf_map_names_interpreted(const struct perf_map *map)
{
	return map->names_interpreted;
}
