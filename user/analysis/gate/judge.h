/*
 * judge: the checks that look at one process at a time. It keeps only the process that fares worst
 * in each, so a tree may have any number. For the loop's thread.
 */
#ifndef ACCOUNTD_JUDGE_H
#define ACCOUNTD_JUDGE_H

#include "analysis/gate/ruling.h"
#include "analysis/gate/subject.h"

struct judge;

struct judge *judge_new(const struct checks *checks);
void judge_free(struct judge *judge);

/* For a subject that has ended. */
void judge_consider(struct judge *judge, struct subject *subject);

/* Adds a finding for each check. */
void judge_rule(const struct judge *judge, struct ruling *ruling);

#endif
