/*
 * target: a handle on one process that pid reuse cannot redirect, and the only way to its files
 * and memory. Counted, and safe from any thread. Errors are negative errnos, and
 * -ESRCH once the process has ended.
 */
#ifndef ACCOUNTD_TARGET_TARGET_H
#define ACCOUNTD_TARGET_TARGET_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct target;

int target_open(pid_t pid, struct target **target);

/* Never fails. If it ended before it was seen, its paths resolve in the collector's own root. */
struct target *target_of_descendant(pid_t pid);

/* Holds no descriptor, and behaves as one that has ended. */
struct target *target_unopened(pid_t pid);

struct target *target_ref(struct target *target);
void target_unref(struct target *target); /* NULL is fine */

pid_t target_pid(const struct target *target);
bool target_alive(const struct target *target);

/* Borrowed; readable once the process has ended. Negative if it had ended before it was seen. */
int target_pidfd(const struct target *target);

/* A thread that still runs: the first one, unless that has exited ahead of the others. */
pid_t target_thread(const struct target *target);

/* Opens /proc/PID/name to read. Returns a descriptor. */
int target_open_proc(const struct target *target, const char *name);

/* The whole of /proc/PID/name, NUL-terminated; free it with g_free(). */
int target_read_proc(const struct target *target, const char *name, char **text);

/*
 * Returns how many bytes it could read, -EFAULT at an unmapped address, and -ESRCH from the end of
 * an image until target_follow_exec(). Reading a page that is not resident makes it so.
 */
ssize_t target_read(const struct target *target, uint64_t address, void *buffer, size_t bytes);
void target_follow_exec(struct target *target);

/*
 * What rollup.c remembers: the host's count of lazily freed pages when the target was last seen
 * with none. At first 0, when no process had any.
 */
int64_t target_plain_since(const struct target *target);
void target_set_plain_since(struct target *target, int64_t events);

/*
 * Opens a path that the target chose, inside the target's own root, also after it has ended.
 * Only a regular file is ever opened, so a FIFO or a device cannot stall the caller.
 */
int target_open_path(const struct target *target, const char *path);

struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	dev_t device;
	ino_t inode;
	bool readable, writable, executable, shared;
	bool deleted;
	char *path; /* raw, less " (deleted)"; empty if anonymous */
};

/* An array of struct mapping in address order; free it with g_array_unref(). */
int target_read_maps(const struct target *target, GArray **maps);

/* The one among these that holds an address, or NULL. */
const struct mapping *target_find_mapping(const GArray *maps, uint64_t address);

/* Parses one line of /proc/PID/maps, which it modifies. The path points into the line. */
bool target_parse_mapping(char *line, struct mapping *mapping);

/* Opens the very file that is mapped: a deleted one too, given the privilege. */
int target_open_mapping(const struct target *target, const struct mapping *mapping);

#endif
