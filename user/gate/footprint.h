/*
 * footprint: what each program of one run held, in a form that compares with another run's.
 * For the loop's thread.
 */
#ifndef ACCOUNTD_GATE_FOOTPRINT_H
#define ACCOUNTD_GATE_FOOTPRINT_H

#include "gate/blame.h"
#include "gate/statistics.h"

/* What the program that the gate itself starts is called, so that renaming it changes nothing. */
#define FOOTPRINT_COMMAND "(command)"
#define FOOTPRINT_FORKED " forked" /* follows the name of the program that forked */

/* What makes a stack of one run the same as one of another. */
enum site_naming {
	SITES_BY_LAST_CALLS,  /* its three innermost functions, which a rebuild leaves the same */
	SITES_BY_WHOLE_STACK, /* every frame */
	SITE_NAMINGS,
};

/* One figure, from the process of a program in which it was highest. */
struct measure {
	int64_t bytes;
	int64_t below_bytes, above_bytes; /* how far from that the truth may lie */
	struct statistics *stats;	  /* NULL in a baseline that was read */
	/* By name, and made when first wanted. Each origin is a stack's id. */
	struct profile *sites[SITE_NAMINGS];
	int64_t unlisted_bytes; /* the most that a site which a baseline left out may have held */
};

enum { HOLDINGS = HOLDING_AT_PEAK + 1 };

struct footprint_program {
	struct measure measures[HOLDINGS];
	unsigned processes;
	struct statistics *most_tallied[TALLY_KINDS]; /* NULL in a runner-up and in a baseline */
	struct footprint_program *runner_up;	      /* the next highest figures, or NULL */
};

/* A tree from names to struct footprint_program. Free it with g_tree_unref(). */
GTree *footprint_new(void);

/* Adds an empty one if there is none. */
struct footprint_program *footprint_program(GTree *footprint, const char *name);

/*
 * For a process that has ended; the peak is its last image's, less what it inherited. The forks of
 * a program count as another program.
 */
void footprint_add(GTree *footprint, const char *name, struct statistics *stats,
		   struct bounds peak);

/* Renames the forks of the command, whose last name is known only at its end. */
void footprint_name_command(GTree *footprint, const char *name);

/* Its stacks, with what each held at the end or at its own peak as the live bytes. */
const struct profile *measure_sites(struct measure *measure, enum holding holding,
				    enum site_naming naming);

/* The name of one of the stacks of a process that has ended, by its last calls. */
uint32_t footprint_site_id(const struct inventory *inventory, const struct profile_stack *stack);

#endif
