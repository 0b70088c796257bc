/* One process: its shim, its allocators, and what accountd could cover of them. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "allocators/backend.h"
#include "base/diag.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/doctor.h"
#include "inject/visit.h"
#include "sources/probes/outcome.h"
#include "sources/probes/returns.h"
#include "sources/probes/tracer.h"
#include "target/refusal.h"

/* The ways to learn what a process without the shim allocates. */
struct routes {
	bool probes;	    /* they fit their budget */
	bool costly_probes; /* only their budget is in the way */
	bool injection;	    /* it is possible, and would see every allocator that is at work */
	const struct allocator *bundled; /* one that is at work, else one that may be, else NULL */
};

static void examine_shim(struct process *process)
{
	int error = segment_find(process->target, &process->segment);
	struct segment_totals totals;

	if (!error)
		error = segment_read_totals(process->segment, &totals);
	if (error == -ENOENT) {
		doctor_say(DOCTOR_LIMITED, "shim",
			   "it has none, so its balance and call sites can only be since attach");
		doctor_advise("take the route below, or start it under 'accountd run'");
	} else if (error) {
		doctor_say(DOCTOR_NO, "shim", "its segment cannot be read: %s", strerror(-error));
		if (error == -EPERM || error == -EACCES)
			doctor_advise("give accountd CAP_SYS_PTRACE, as root has it");
		else if (error == -EPROTONOSUPPORT)
			doctor_advise("use the accountd that came with its shim");
	} else if (segment_info(process->segment)->bypassed) {
		doctor_say(DOCTOR_NO, "shim", "loaded, but malloc resolves to code ahead of it");
		doctor_advise("put the shim first in LD_PRELOAD, or link with libaccountd.a");
	} else if (segment_info(process->segment)->injected) {
		doctor_say(DOCTOR_OK, "shim",
			   "injected, so it has the blocks allocated since then");
	} else if (totals.samples.mean_bytes) {
		doctor_say(DOCTOR_OK, "shim", "%s, in light mode, which estimates the balance",
			   segment_info(process->segment)->preloaded ? "preloaded" : "linked");
	} else {
		doctor_say(DOCTOR_OK, "shim", "%s, with a balance of %s",
			   segment_info(process->segment)->preloaded ? "preloaded" : "linked",
			   units_bytes(totals.balance_bytes).text);
	}
	if (!error)
		g_array_append_vals(process->shares, totals.shares, totals.share_count);
}

/* Returns whether it is worth trying. Nothing is stopped, so a safe point is not looked for. */
static bool examine_injection(const struct process *process, const struct allocator *bundled)
{
	struct objection objection;
	bool has_filter;

	if (!visit_foresee(process->target, &has_filter, &objection)) {
		doctor_say(DOCTOR_NO, "--inject", "%s", objection.reason);
		if (objection.remedy[0])
			doctor_advise(objection.remedy);
		return false;
	}
	if (bundled) {
		doctor_say(DOCTOR_LIMITED, "--inject",
			   "the shim would see malloc's calls, but not those to the %s in %s",
			   bundled->name, bundled->path);
		doctor_advise("take the route below");
	} else if (has_filter) {
		doctor_say(DOCTOR_LIMITED, "--inject",
			   "it has a seccomp filter, which --inject reads first; it refuses if the "
			   "filter is too strict");
		doctor_advise("try 'accountd --pid PID --inject', as root");
	} else {
		doctor_say(
			DOCTOR_OK, "--inject",
			"it can take the shim, which gives malloc's call sites however busy it is");
	}
	return !bundled || bundled->use != ALLOCATOR_SERVING;
}

static void report_audit(struct process *process, const struct window_result *result)
{
	const struct audit *audit = &process->audit;
	struct outcome outcome;

	outcome_init(&outcome);
	outcome_add(&outcome, &result->comparison);
	outcome_name_callers(&outcome, process->target, NULL);
	outcome_publish(&outcome, process);
	outcome_clear(&outcome);
	if (audit->status == AUDIT_MATCH) {
		doctor_say(DOCTOR_OK, "audit", "the shim and the probes agree on %s calls",
			   units_count(audit->probe_calls).text);
	} else if (audit->status == AUDIT_MISMATCH) {
		doctor_say(DOCTOR_NO, "audit", "%s", audit->detail);
		doctor_advise(outcome_mismatch_remedy(process));
	} else {
		doctor_say(DOCTOR_LIMITED, "audit", "%s", audit->detail);
		doctor_advise("try again under load, or watch it with 'accountd --pid'");
	}
}

/* Returns whether probes could stay attached. */
static bool report_cost(const struct window_result *result)
{
	/* An allocation then takes a second hit, for its result; a free does not. */
	double share = 1.5 * TRACER_COST_MARGIN * result->cost_s / result->open_s;

	if (share <= (1 - TRACER_MAPPINGS_SHARE) * TRACER_DEFAULT_BUDGET) {
		doctor_say(DOCTOR_OK, "cost",
			   "just now, probes that stay would cost it %.1f%% of a core",
			   share * 100);
		return true;
	}
	doctor_say(
		DOCTOR_NO, "cost",
		"just now it calls its allocator too often for probes to stay within %g%% overhead",
		TRACER_DEFAULT_BUDGET * 100);
	doctor_advise("take the route below, or accept the cost with --max-overhead none");
	return false;
}

/* Opens one window, to see which allocators are called, and how often. */
static void examine_calls(struct process *process, struct discovery *discovery,
			  struct coverage *coverage, struct routes *routes)
{
	struct window_result result;
	struct probe_set probe_set;
	int error = probe_set_open(&probe_set, process->target, discovery, kernel_get()->links);
	bool sampled = !error && probe_set.links == LINKS_MULTI;

	if (sampled) {
		error = window_run(&probe_set, process->segment, &result);
		window_finish(&result);
	}
	if (error) {
		g_autofree char *reason = probe_set_explain(&probe_set, error);

		doctor_say(DOCTOR_NO, "calls", "%s", reason);
	} else if (!sampled) {
		doctor_say(DOCTOR_LIMITED, "calls",
			   "not sampled, as %s, so probes would take seconds to detach",
			   probe_set_why_slow(&probe_set));
		doctor_advise("accept that with 'accountd --pid PID --max-overhead none'");
	} else {
		coverage_add_calls(coverage, discovery, result.calls);
		if (process->segment) {
			coverage_list(coverage, process, process->allocators);
			report_audit(process, &result);
		} else {
			bool fits = report_cost(&result);
			bool can_trace = returns_are_safe(process->target) &&
					 !tracer_hidden_allocator(discovery);

			routes->probes = can_trace && fits;
			routes->costly_probes = can_trace && !fits;
		}
		if (routes->probes)
			coverage_set_probed(coverage, discovery, probe_set.allocator_bits);
	}
	probe_set_close(&probe_set);
}

static void report_allocator(const struct process *process, const struct allocator *allocator,
			     const struct allocator_instance *instance)
{
	static const char *const uses[] = { "may be in use", "serves calls", "is linked but idle" };
	guint entries = instance->implementation->entries->len;
	bool is_fine = allocator->covered || allocator->use == ALLOCATOR_IDLE;
	g_autoptr(GString) text = g_string_new(allocator->path);

	if (allocator->prefix[0])
		g_string_append_printf(text, ", prefix %s", allocator->prefix);
	if (entries)
		g_string_append_printf(text, ", %u entry point%s", entries,
				       entries == 1 ? "" : "s");
	else
		g_string_append_printf(text, ", %s", instance_obstacle(instance));
	g_string_append_printf(text, ": %s", uses[allocator->use]);
	if (allocator->covered)
		g_string_append(text, process->segment ? "; the shim covers it"
						       : "; probes can cover it");
	else if (!is_fine)
		g_string_append(text, "; not covered");
	doctor_say(is_fine ? DOCTOR_OK : DOCTOR_NO, allocator->name, "%s", text->str);
	if (!is_fine && !process->segment && instance_is_library(instance) &&
	    instance->serves_malloc)
		doctor_advise("take the route below");
	else if (!is_fine)
		doctor_advise(coverage_remedy(instance, process->segment));
}

static void examine_allocators(struct process *process, struct discovery *discovery,
			       struct routes *routes)
{
	struct coverage *coverage = coverage_new();

	coverage_add_discovery(coverage, discovery);
	if (!kernel_get()->error)
		examine_calls(process, discovery, coverage, routes);
	coverage_list(coverage, process, process->allocators);
	for (guint i = 0; i < process->allocators->len; i++) {
		const struct allocator *allocator =
			&g_array_index(process->allocators, struct allocator, i);
		const struct allocator_instance *instance = coverage_instance(coverage, i);

		report_allocator(process, allocator, instance);
		if (allocator->use != ALLOCATOR_IDLE && !instance_is_library(instance) &&
		    (!routes->bundled || allocator->use == ALLOCATOR_SERVING))
			routes->bundled = allocator;
	}
	if (!process->allocators->len) {
		doctor_say(DOCTOR_NO, "allocator",
			   "none of " BACKENDS_KNOWN " was found in its files");
		doctor_advise(
			"link it with libaccountd.a, and report its blocks through accountd.h");
	}
	for (guint i = 0; i < discovery->files->len; i++) {
		const char *problem =
			g_array_index(discovery->files, struct searched_file, i).problem;

		if (problem)
			doctor_say(DOCTOR_LIMITED, "files", "%s, so it was not searched", problem);
	}
	if (discovery->unread_path && geteuid())
		doctor_advise("run as root");
	coverage_free(coverage);
}

/* The least intrusive way that will do. */
static void report_route(const struct process *process, struct routes routes)
{
	if (process->segment) {
		doctor_say(DOCTOR_OK, "route", "'accountd --pid %d' reads its shim", process->pid);
	} else if (!kernel_permits_probes()) {
		doctor_say(DOCTOR_LIMITED, "route",
			   "it takes privilege to learn whether probes suit it");
		doctor_advise(routes.injection ? "ask again with sudo; or, without it, try "
						 "'accountd --pid PID --inject'"
					       : "ask again with sudo");
	} else if (routes.probes) {
		doctor_say(DOCTOR_OK, "route",
			   "'sudo accountd --pid %d' names its code by probes, and writes nothing "
			   "to it%s",
			   process->pid,
			   routes.injection && !routes.bundled ? "; add --inject if it turns busy"
							       : "");
	} else if (routes.injection) {
		doctor_say(routes.bundled ? DOCTOR_LIMITED : DOCTOR_OK, "route",
			   "'sudo accountd --pid %d --inject', as probes cannot stay on it%s",
			   process->pid,
			   routes.bundled ? "; it names only the callers of malloc" : "");
	} else {
		doctor_say(DOCTOR_LIMITED, "route",
			   "'accountd --pid %d' gives its ledger, but neither probes nor --inject "
			   "can name the code that fills its heap%s",
			   process->pid, routes.costly_probes ? " within the budget" : "");
		doctor_advise(routes.costly_probes
				      ? "add --max-overhead none for a few seconds, and accept "
					"that it runs slower meanwhile"
				      : "restart it under 'accountd run', or linked with "
					"libaccountd.a if its allocator is built in");
	}
}

static int examine(struct process *process)
{
	g_autofree char *comm = NULL;
	g_autoptr(GArray) maps = NULL;
	int error = target_read_proc(process->target, "comm", &comm);

	if (error || (error = target_read_maps(process->target, &maps)))
		return error;
	text_copy(process->comm, sizeof(process->comm), g_strchomp(comm), -1);
	printf("\nProcess %d (%s)\n", process->pid, process->comm);
	examine_shim(process);

	struct routes routes = { 0 };
	struct discovery *discovery = discovery_run(process->target, process->segment);

	error = discovery->error;
	if (!error) {
		examine_allocators(process, discovery, &routes);
		routes.injection = !process->segment && examine_injection(process, routes.bundled);
		report_route(process, routes);
	}
	discovery_unref(discovery);
	return error;
}

int doctor_examine_process(pid_t pid)
{
	if (!refusal_check_host())
		return -EXDEV;

	struct process *process = process_new(pid, ROLE_NAMED);
	int error = target_open(pid, &process->target);

	if (!error)
		error = examine(process);
	fflush(stdout);
	if (error)
		refusal_report(pid, error);
	g_clear_pointer(&process->segment, segment_unref);
	g_clear_pointer(&process->target, target_unref);
	process_unref(process);
	return error;
}
