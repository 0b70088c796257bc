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

/* One figure, from the process of a program in which it was highest. */
struct measure {
	int64_t bytes;
	int64_t below_bytes, above_bytes; /* how far from that the truth may lie */
	struct statistics *stats;	  /* NULL in a baseline that was read */
	struct profile *sites; /* by name; each origin is a stack's id; made when first wanted */
};

enum { HOLDINGS = HOLDING_AT_PEAK + 1 };

struct footprint_program {
	struct measure measures[HOLDINGS];
	unsigned processes;
	struct footprint_program *runner_up; /* the next highest figures, under --scale; or NULL */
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
const struct profile *measure_sites(struct measure *measure, enum holding holding);

#endif
