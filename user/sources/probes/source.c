/* source_probes: audits a process's shim, or stands in for one. */
#include "model/source.h"
#include "base/clock.h"
#include "sources/probes/auditor.h"
#include "sources/probes/tracer.h"

/* How long the end of a process may wait for a window that was open. */
static const double LAST_WINDOW_S = 0.5;

struct probes {
	struct process *process;
	const struct settings *settings;
	struct auditee *auditee;
	struct tracer *tracer, *mappings_tracer;
	struct discovery *discovery; /* the last that was used, or NULL */
	double finish_by_s;	     /* 0 until the process has ended */
};

static void use_latest_discovery(struct probes *probes, struct process *process)
{
	struct discovery *discovery = coverage_latest(process->coverage);

	if (discovery == probes->discovery)
		return;

	/* A program that has just started may not have loaded its libraries yet. */
	bool is_early = !probes->discovery && !discovery->instances->len;

	discovery_unref(probes->discovery);
	probes->discovery = discovery_ref(discovery);
	if (probes->auditee)
		auditee_set_discovery(probes->auditee, discovery);
	if (!probes->mappings_tracer && process->plan.mappings == SOURCE_PROBES && !is_early)
		probes->mappings_tracer = tracer_open_mappings(process, probes->settings);
	if (probes->tracer || process->plan.balance != SOURCE_PROBES || is_early)
		return;
	probes->tracer = tracer_open(process, discovery, probes->settings);
	if (discovery->foreign_malloc_path && !discovery->shim_code.end)
		process_warn(process, "foreign-malloc", WARNING_BALANCE_PARTIAL,
			     "Its malloc is in %s, where no known allocator was found, so probes "
			     "see only the calls that it passes on: preload the shim ahead of it.",
			     discovery->foreign_malloc_path);
}

static void publish(struct probes *probes, struct process *process)
{
	if (probes->auditee)
		auditee_read(probes->auditee, process, process->coverage);
	if (probes->tracer)
		tracer_read(probes->tracer, process, process->coverage);
	if (probes->mappings_tracer)
		tracer_read_mappings(probes->mappings_tracer);
}

static void *probes_open(struct process *process, const struct settings *settings)
{
	const struct plan *plan = &process->plan;

	if (plan->audit != SOURCE_PROBES && plan->balance != SOURCE_PROBES &&
	    plan->mappings != SOURCE_PROBES)
		return NULL;

	struct probes *probes = g_new0(struct probes, 1);

	probes->process = process;
	probes->settings = settings;
	if (plan->sites == SOURCE_PROBES || plan->mappings == SOURCE_PROBES)
		process->site_log = site_log_new();
	if (plan->audit == SOURCE_PROBES && plan->balance == SOURCE_SHIM) {
		probes->auditee = auditee_open(process, settings);
	} else if (plan->audit == SOURCE_PROBES) {
		process->audit.status = AUDIT_UNAVAILABLE;
		g_strlcpy(process->audit.detail, "no shim was found to audit",
			  sizeof(process->audit.detail));
	}
	return probes;
}

static bool probes_start(void *state, struct process *process)
{
	use_latest_discovery(state, process);
	return true;
}

static void probes_read(void *state, struct process *process)
{
	use_latest_discovery(state, process);
	publish(state, process);
}

static bool probes_finish(void *state, struct process *process)
{
	struct probes *probes = state;

	if (probes->finish_by_s == 0)
		probes->finish_by_s = clock_now_s() + LAST_WINDOW_S;

	bool is_audited = !probes->auditee || auditee_stop(probes->auditee);
	bool has_blocks = tracer_catch_up(probes->tracer);
	bool has_mappings = tracer_catch_up(probes->mappings_tracer);
	bool is_done =
		(is_audited && has_blocks && has_mappings) || clock_now_s() >= probes->finish_by_s;

	if (process->site_log)
		site_log_set_behind(process->site_log, !is_done);
	if (is_done)
		publish(probes, process);
	return is_done;
}

static void probes_close(void *state)
{
	struct probes *probes = state;

	tracer_close(probes->tracer, probes->process);
	tracer_close(probes->mappings_tracer, probes->process);
	g_clear_pointer(&probes->process->site_log, site_log_unref);
	auditee_close(probes->auditee);
	discovery_unref(probes->discovery);
	g_free(probes);
}

const struct source source_probes = {
	.open = probes_open,
	.start = probes_start,
	.read = probes_read,
	.finish = probes_finish,
	.close = probes_close,
};
