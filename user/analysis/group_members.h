/* group_members: what sets a group's processes apart from each other. Pure functions. */
#ifndef ACCOUNTD_ANALYSIS_GROUP_MEMBERS_H
#define ACCOUNTD_ANALYSIS_GROUP_MEMBERS_H

#include "model/group.h"

/* Fills an array of struct group_member, in its order. */
void members_list(GArray *members, const GPtrArray *processes);

/*
 * How far a total of PSS may be from the present one: by those who were not read, have ended, or
 * have grown or shrunk since.
 */
int64_t members_doubt_bytes(const GPtrArray *processes, int64_t total_pss_bytes);

/*
 * Appends the members' own findings, one for each cause, naming the member in which it is worst.
 * Returns the sum of all their rates. Unless the group's PSS grows, a member that comes to map more
 * of the shared pages adds nothing, and is left out.
 */
double members_lift_findings(GArray *findings, const GPtrArray *processes, bool pss_grows);

/* Appends the kill of a member, the latest of so many. */
void members_lift_kill(GArray *findings, const struct process *victim, int64_t kills);

/* A space and a sentence on the member that is far larger than its siblings, or "". g_free() it. */
char *members_describe_outlier(const GPtrArray *processes);

/* The same on the largest family among the members that came after a time. */
char *members_describe_newcomers(const GPtrArray *processes, double since_s);

#endif
