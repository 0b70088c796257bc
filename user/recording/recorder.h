/*
 * recorder: turns each reading of a process into the rows that changed. On the loop's thread.
 *
 * It remembers a little of each running process, and nothing of one that has ended.
 */
#ifndef ACCOUNTD_RECORDING_RECORDER_H
#define ACCOUNTD_RECORDING_RECORDER_H

#include "recording/writer.h"

struct recorder;

/* The path and the claim are those of writer_start(). Nothing is written before a reading. */
struct recorder *recorder_new(const char *path, struct claim *claim, double interval_s);

/* If the disk is far behind, the reading is counted as lost and nothing waits. */
void recorder_add(struct recorder *recorder, const struct process *process);
void recorder_add_group(struct recorder *recorder, const struct group *group);
bool recorder_is_behind(struct recorder *recorder);

/* Frees the recorder; the rest is as for writer_finish(). Dropping a reading is a failure. */
int recorder_finish(struct recorder *recorder, struct store **store);

#endif
