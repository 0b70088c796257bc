/* listing: picks the stacks of a profile that are worth naming, and names them. For a job. */
#ifndef ACCOUNTD_LISTING_H
#define ACCOUNTD_LISTING_H

#include "elf/symbolizer.h"
#include "model/site_log.h"
#include "shm/profile.h"

struct listing {
	struct target *target;
	struct segment *segment; /* or NULL */
	struct site_log *log;
	struct symbols *symbols;
	double growth_from_s;		    /* NAN where growth is not known */
	struct profile_checkpoint *earlier; /* of that time; NULL if nothing was live then */
	GArray *wanted;			    /* uint32_t: the ids of stacks to list however small */
};

/* Reads the return addresses of a stack of the segment or of the log. */
int listing_read_stack(const struct listing *listing, uint32_t id, struct segment_stack *stack);

/* Returns 0 or one of segment.h's errors. Stacks that it leaves out are summed in a SITE_OTHER. */
int listing_make(const struct listing *listing, const struct profile *profile,
		 const struct job *job, struct sites **sites);

#endif
