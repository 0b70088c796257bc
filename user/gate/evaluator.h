/*
 * evaluator: the checks that look at one process at a time. It keeps only the process that fares
 * worst in each, so a tree may have any number. For the loop's thread.
 */
#ifndef ACCOUNTD_GATE_EVALUATOR_H
#define ACCOUNTD_GATE_EVALUATOR_H

#include "gate/result.h"
#include "gate/statistics.h"

struct evaluator;

struct evaluator *evaluator_new(const struct checks *checks);
void evaluator_free(struct evaluator *evaluator);

/* For a process that has ended. */
void evaluator_consider(struct evaluator *evaluator, struct statistics *stats);

/* The same for one that has no balance to trust. */
void evaluator_consider_rss(struct evaluator *evaluator, struct statistics *stats);

/* Adds a finding for each check. */
void evaluator_report(const struct evaluator *evaluator, struct gate_result *result);

#endif
