/* trial: one run of the command, seen through the collector's readings. For the loop's thread. */
#ifndef ACCOUNTD_GATE_RUN_H
#define ACCOUNTD_GATE_RUN_H

#include "gate/checks.h"
#include "gate/result.h"
#include "model/process.h"

struct trial;

/* What cannot be measured goes into the ruling as it is found. */
struct trial *trial_new(const struct checks *checks, struct ruling *ruling);
void trial_free(struct trial *trial); /* NULL is fine */

void trial_read(struct trial *trial, const struct process *process);
void trial_end(struct trial *trial, const struct process *process);

/* The server is ready: growth is judged from here. */
void trial_restart(struct trial *trial);

/* A round of load is over. After the last, growth and verdicts are judged as they stand. */
void trial_pause(struct trial *trial, bool last);

/* False if no process at all could be judged. */
bool trial_has_subjects(const struct trial *trial);

/* Adds the findings of every check that needs only this run. */
void trial_rule(const struct trial *trial);

/* Once the tree has ended. It belongs to the trial. */
GTree *trial_footprint(const struct trial *trial);

#endif
