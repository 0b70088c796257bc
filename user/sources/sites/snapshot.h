/* snapshot: the job that takes one profile of a process, and names its call sites. */
#ifndef ACCOUNTD_SOURCES_SITES_SNAPSHOT_H
#define ACCOUNTD_SOURCES_SITES_SNAPSHOT_H

#include "base/periodic.h"
#include "sources/sites/listing.h"

/* It owns the references in its listing. */
struct sites_job {
	struct listing listing;
	bool mappings_since_attach;
	/* The balance that the peak's sites stand for, and their time. The work may raise it. */
	int64_t peak_bytes;
	double peak_s;

	struct sites *sites;
	struct sites *peak_sites; /* NULL unless they are new */
	struct profile_checkpoint *checkpoint;
	bool has_old_mappings; /* they could not be measured again */
	double walk_cpu_s;
	int err;
};

extern const struct periodic_kind sites_job_kind;

/* Whether a profile of this many bytes cannot stand for that peak. */
bool snapshot_is_well_above(figure peak_bytes, figure bytes);

#endif
