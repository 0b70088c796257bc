/* listing: picks the stacks of a tally that are worth naming, and names them. For a job. */
#ifndef ACCOUNTD_LISTING_H
#define ACCOUNTD_LISTING_H

#include "sources/sites/tally.h"

struct listing {
	struct tally *tally;
	struct symbols *symbols;
	double growth_from_s;  /* NAN where growth is not known */
	struct tally *earlier; /* the tally of that time; NULL if nothing was live then */
	GArray *wanted;	       /* uint32_t: the ids of stacks to list however small */
};

/* The stacks that it leaves out are summed in one SITE_OTHER. */
struct sites *listing_make(const struct listing *listing, const struct job *job);

#endif
