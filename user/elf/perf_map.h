/*
 * perf_map: names code that was compiled at run time, from the /tmp/perf-PID.map that a JIT writes
 * for perf. Each line is "START SIZE NAME", with the numbers in hexadecimal.
 *
 * The file is untrusted. It counts only if it is root's or the target's user's, was written since
 * the target started, and has at most PERF_MAP_MAX_BYTES. One thread at a time.
 */
#ifndef ACCOUNTD_ELF_PERF_MAP_H
#define ACCOUNTD_ELF_PERF_MAP_H

#include "model/sites.h"
#include "target/target.h"

enum { PERF_MAP_MAX_BYTES = 64 << 20 };

struct perf_map;

/* It borrows the target, which must still be running. No file is read until a look-up. */
struct perf_map *perf_map_new(const struct target *target);
void perf_map_free(struct perf_map *map);

/* Has the next look-up read the file again if it has changed. */
void perf_map_expire(struct perf_map *map);

/* Takes over a text, in place of the file's. */
void perf_map_set_text(struct perf_map *map, char *text);

/*
 * Fills in the function and file of the code at an address. They last as long as the map. False if
 * it is not listed, or is listed under two names: the JIT has used it again, and either may be
 * wrong.
 */
bool perf_map_find(struct perf_map *map, uint64_t address, struct frame *frame);

/*
 * Whether a look-up has come to an interpreted JavaScript function, as it does only under
 * --interpreted-frames-native-stack. The few that then have no name are from Node's own snapshot.
 */
bool perf_map_names_interpreted(const struct perf_map *map);

#endif
