/* Memory that the process seems to cause, and that neither its RSS nor its descriptors show. */
#include "analysis/rules.h"

enum { MANY_MORE_OBJECTS = 64 };

/* The bounds within which the growth of tmpfs matches what a process writes. */
static const double LEAST_MATCH = 0.7, MOST_MATCH = 1.3;

void rule_kernel_objects(const struct evidence *evidence, GArray *findings)
{
	const struct side_effects *effects = &evidence->process->side_effects;
	struct growth growth = evidence_growth(&effects->objects, MANY_MORE_OBJECTS, 0.01);
	struct finding finding = { .cause = FINDING_KERNEL_MEMORY,
				   .verdict = VERDICT_NON_HEAP_GROWTH,
				   .bytes = FIGURE_ABSENT,
				   .growth_bytes_per_s = FIGURE_ABSENT,
				   .bound = BOUND_NONE };

	if (growth.bytes)
		findings_add(findings, finding, "Close each descriptor when it is done with.",
			     "Descriptors of kernel objects pile up: %s more in %s, to %s. The "
			     "commonest kind is '%s'. Each holds kernel memory that is in no RSS, "
			     "but is charged to its cgroup.",
			     units_count(growth.bytes).text, units_seconds(growth.span_s).text,
			     units_count(series_swing(&effects->objects, 0).last).text,
			     effects->object_kind);
}

void rule_closed_files(const struct evidence *evidence, GArray *findings)
{
	const struct side_effects *effects = &evidence->process->side_effects;
	const struct finding *open_files = findings_find(findings, FINDING_OPEN_FILES);
	struct growth files = evidence_growth(&effects->tmpfs, MIN_GROWTH_BYTES, 0);

	if (!files.bytes || (open_files && open_files->growth_bytes_per_s > 0))
		return;

	struct growth written = evidence_growth(&effects->written, MIN_GROWTH_BYTES, 0);
	int64_t bytes = series_swing(&effects->tmpfs, 0).last;

	if (files.bytes_per_s < LEAST_MATCH * written.bytes_per_s ||
	    files.bytes_per_s > MOST_MATCH * written.bytes_per_s)
		return;
	findings_add(
		findings,
		finding_of_growth(FINDING_OPEN_FILES, VERDICT_NON_HEAP_GROWTH, bytes, files),
		"Delete the files when they are done with, or keep them on a disk: a file on "
		"tmpfs is memory, also after it is closed.",
		"Files on tmpfs, which are memory outside RSS, %s: above all %s. That they are "
		"this process's is an inference: it writes %s/s that reaches no disk.",
		phrase_grew(files, bytes).text, effects->tmpfs_place,
		units_bytes((int64_t)written.bytes_per_s).text);
}

/* A page that is copied on write becomes private, but was in RSS before. */
void rule_copy_on_write(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	struct growth growth =
		evidence_growth(&evidence->dossier->private_less_rss, 2 * MIN_GROWTH_BYTES, 0);
	struct growth own = evidence_growth(&evidence->dossier->own_memory, MIN_GROWTH_BYTES, 0);
	bool on_host = process_is_on_host(process);

	if (!growth.bytes || own.bytes_per_s < growth.bytes_per_s / (on_host ? 4 : 2))
		return;

	struct finding finding = finding_of_growth(FINDING_COPY_ON_WRITE, VERDICT_NON_HEAP_GROWTH,
						   growth.bytes, growth);
	const struct sharing *sharing = &process->sharing;

	/* Pages of files become private too, when the others that map them end. */
	if (sharing->rss_bytes - sharing->anon_bytes > sharing->anon_bytes)
		return;
	finding.bound = BOUND_EXISTS;
	if (on_host)
		finding.growth_bytes_per_s = (figure)MIN(own.bytes_per_s, growth.bytes_per_s);
	findings_add(findings, finding, REMEDY_FOR_COPIES,
		     "Copy-on-write costs memory that RSS does not show: pages shared since a fork "
		     "are copied as they are written. What this process no longer shares %s, and "
		     "%s is still shared.",
		     phrase_grew(growth, FIGURE_ABSENT).text,
		     units_bytes(sharing->rss_bytes - sharing->private_bytes).text);
}
