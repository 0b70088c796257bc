/*
 * survey: the memory behind a process's open descriptors. It is slow, so it is for a job.
 *
 * It never opens or copies a descriptor. A copy would keep a socket in the target's epoll set after
 * the target had closed it, and one more reader of a pipe would hold back its writer's SIGPIPE.
 */
#ifndef ACCOUNTD_SOURCES_DESCRIPTORS_SURVEY_H
#define ACCOUNTD_SOURCES_DESCRIPTORS_SURVEY_H

#include "base/job.h"
#include "model/descriptors.h"
#include "target/target.h"

struct descriptor_survey {
	figure open_file_bytes;
	figure socket_bytes;
	int socket_error; /* why socket_bytes is absent */
	figure objects;	  /* as in struct side_effects */
	char object_kind[32];
	GArray *groups; /* struct descriptor_group, largest first; the caller makes it */
};

/* Returns 0 or a negative errno. Mapped pages are looked for only if it has some in RSS. */
int descriptors_survey(const struct target *target, const struct job *job, bool maps_shared_memory,
		       struct descriptor_survey *survey);

#endif
