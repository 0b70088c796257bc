/*
 * group: several processes taken as one thing, a tree or a cgroup. The collector and analysis write
 * it, and outputs read it, all on the loop's thread. Every string in it is clean.
 */
#ifndef ACCOUNTD_MODEL_GROUP_H
#define ACCOUNTD_MODEL_GROUP_H

#include "model/process.h"

enum group_kind { GROUP_TREE, GROUP_CGROUP };
extern const char *const group_kind_names[]; /* ending with NULL */

struct group_member {
	pid_t pid;
	pid_t ppid;
	char comm[64];
	char title[160]; /* the start of its command line; empty if that is not known */
	figure rss_bytes;
	figure pss_bytes;
	figure private_bytes;
	figure growth_bytes_per_s;
	enum verdict_kind verdict;
	bool differs; /* it grows, or is far larger than its siblings */
};

/* group_fields says what each figure means. */
struct group_reading {
	double time_s;
	figure processes;
	figure rss_bytes;
	figure pss_bytes;
	figure pss_error_bytes;
	figure private_bytes;
	figure copied_bytes;
	figure growth_bytes_per_s;
	struct charge charge; /* of a tree, only oom_kills is known */
};

extern const struct figure_field group_fields[];

struct group {
	uint64_t id; /* from 1; never reused */
	enum group_kind kind;
	char name[256];
	struct cgroup_labels labels;
	bool implied; /* the user did not ask for it: it is the tree of a launched command */
	bool ended;   /* this is the last that the sinks hear of it */
	bool at_peak; /* every member has ended, so it is described as it was when largest */

	struct group_reading now;
	GArray *members;  /* struct group_member: those that differ first, then by falling PSS */
	GArray *holders;  /* struct charge_holder, by row and then by falling size */
	GArray *findings; /* struct finding */
	struct verdict verdict;
};

/* Every figure starts absent. */
struct group *group_new(enum group_kind kind, const char *name);
struct group *group_copy(const struct group *group);
void group_free(struct group *group); /* NULL is fine */

/* How the finding begins that the group grows by new members. */
#define GROUP_PILE_UP "Processes pile up"

/* Whether it has found something that none of its processes shows by itself. */
bool group_has_own_finding(const struct group *group);

/* An entry of the summary's "groups". */
json_t *group_to_json(const struct group *group);

#endif
