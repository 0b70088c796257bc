/* run: one run of the command, seen through the collector's readings. For the loop's thread. */
#ifndef ACCOUNTD_GATE_RUN_H
#define ACCOUNTD_GATE_RUN_H

#include "gate/checks.h"
#include "gate/growth.h"
#include "gate/result.h"
#include "model/group.h"

struct gate_run;

/* What cannot be measured goes into the result as it is found. */
struct gate_run *gate_run_new(const struct checks *checks, struct gate_result *result);
void gate_run_free(struct gate_run *run); /* NULL is fine */

void gate_run_read(struct gate_run *run, const struct process *process);
void gate_run_read_group(struct gate_run *run, const struct group *group);
void gate_run_end(struct gate_run *run, const struct process *process);

/* The server is ready: growth is judged from here. */
void gate_run_restart(struct gate_run *run);

/* A round of load is over. After the last, growth and verdicts are judged as they stand. */
void gate_run_pause(struct gate_run *run, bool last);

/*
 * After a pause: the worst growth that would now fail and that more rounds may confirm, if any. A
 * process that has such growth is judged more strictly from then on.
 */
struct growth_check gate_run_suspect_growth(struct gate_run *run);

/* False if no process at all could be judged. */
bool gate_run_has_processes(const struct gate_run *run);

/* Adds the findings of every check that needs only this run. */
void gate_run_evaluate(const struct gate_run *run);

/* Once the tree has ended. It belongs to the run. */
GTree *gate_run_footprint(const struct gate_run *run);

#endif
