/*
 * synthesize FILE PROCESSES SECONDS [SUMMARY]: records made-up processes, read once a second,
 * through the real recorder and as fast as it goes. SUMMARY is what a live --summary would say.
 *
 * Every field is filled, and names hold markup. Each process has a spike of one reading at a third
 * of the run, no readings for five seconds after the middle, and a mismatch at three quarters.
 */
#include <stdlib.h>

#include "outputs/files.h"
#include "recording/recorder.h"

#define MARKUP "</script><img src=x onerror=alert(1)>\"'&"

enum {
	MIB = 1 << 20,
	CENSUSES = 400,
	SNAPSHOTS = 4,
	SITES = 300,
	DEPTH = 12,
	MARKS = 500,
	GAP_S = 5
};

static const struct finding findings[] = {
	{ FINDING_HEAP_GROWTH, VERDICT_HEAP_GROWTH, 200 * MIB, 3 * MIB, .bound = BOUND_NONE,
	  "It grows " MARKUP, "Free " MARKUP },
	{ FINDING_OPEN_FILES, VERDICT_NON_HEAP_GROWTH, 20 * MIB, MIB, .bound = BOUND_EXISTS,
	  "Its memfds grow. They fill a ring.", "Close them." },
	{ FINDING_LAZY_FREE, VERDICT_STEADY, 9 * MIB, FIGURE_ABSENT, .bound = BOUND_UNKNOWN,
	  "=Some pages were given back.", "" },
};

static const struct content contents[] = {
	{ "shop::Order<int>" MARKUP, CONTENT_MALLOC, 208, 100000, 20800000, 400000, 8 * MIB, MIB, 9,
	  8 },
	{ "", CONTENT_MALLOC, 4112, 1000, 4112000, 0, 0, 0, 9, 8 },
};

static const struct descriptor_group descriptors[] = {
	{ DESCRIPTOR_MEMFD, "frame-*" MARKUP, 40, 20 * MIB },
	{ DESCRIPTOR_TCP, DESCRIPTORS_UNREAD, 12, 6 * MIB },
};

static const struct ledger_region stacks = {
	.name = LEDGER_THREAD_STACKS,
	.kind = LEDGER_STACKS,
	.bytes = 30 * MIB,
	.count = 120,
	.mapped_bytes = 960 * MIB,
	.used_bytes = FIGURE_ABSENT,
	.limit_bytes = FIGURE_ABSENT,
	.growth_bytes_per_s = MIB,
	.mapped_growth_bytes_per_s = 32 * MIB,
	.count_growth = 60,
};
static const struct ledger_region mapped = {
	.name = "/data/part-*" MARKUP,
	.kind = LEDGER_FILE,
	.bytes = 50 * MIB,
	.count = 25,
	.mapped_bytes = 100 * MIB,
	.used_bytes = FIGURE_ABSENT,
	.limit_bytes = FIGURE_ABSENT,
};

static struct process *make_process(int index)
{
	struct process *process =
		process_new(1000 + index, index ? ROLE_DESCENDANT : ROLE_LAUNCHED);
	struct pool pool = { "pool" MARKUP, 0, 90 * MIB, 128 * MIB, 1, 2, .external = false };
	struct share share = { "jemalloc", 5 * MIB };
	struct allocator allocator = { "jemalloc",	  "je_", "/lib/" MARKUP,
				       ALLOCATOR_SERVING, true,	 "" };
	struct heap heap = { .time_s = 1,
			     .took_s = 0.25,
			     .name = "glibc",
			     .path = "/lib/libc.so.6",
			     .allocator_bytes = FIGURE_ABSENT,
			     .error_bytes = 7,
			     .reason = MARKUP };

	process->id = index + 1;
	process->ppid = index ? 1000 : 0;
	process->first_seen_s = 0;
	process->source = SOURCE_SHIM;
	process->inherited_bytes = 4096;
	process->cgroup = g_strdup("/system.slice/" MARKUP);
	g_snprintf(process->comm, sizeof(process->comm), index ? "worker-%d" : "=%d" MARKUP, index);
	g_array_append_val(process->pools, pool);
	g_array_append_val(process->shares, share);
	g_array_append_val(process->allocators, allocator);
	g_array_append_val(process->heaps, heap);
	process_warn(process, "made-up", WARNING_NOTE, "A warning with %s in it.", MARKUP);
	g_array_index(process->warnings, struct warning, 0).time_s = 0;
	g_array_append_vals(process->descriptors, descriptors, G_N_ELEMENTS(descriptors));
	g_array_append_vals(process->contents, contents, G_N_ELEMENTS(contents));
	g_array_append_vals(process->findings, findings, G_N_ELEMENTS(findings));
	process->runtime = (struct runtime){ "jvm", "17.0.15", MARKUP };
	process->room = (struct room){ 512 * MIB, 96 * MIB };
	process->verdict = finding_to_verdict(&findings[0]);
	return process;
}

static void take_census(struct process *process)
{
	struct ledger *ledger = ledger_new();
	struct ledger_class class = { 64, 1000, 48000, 96000 };
	struct ledger_mapping mapping = { 0xffff800000001000, 3 * MIB, MARKUP };
	struct ledger_pin pin = { 2, MIB, 9 * MIB };

	for (int i = 0; ledger_fields[i].name; i++)
		*(figure *)((char *)ledger + ledger_fields[i].offset) = (i + 1) * MIB;
	ledger->time_s = process->now.time_s;
	ledger->cpu_s = 0.125;
	ledger->source = "census";
	ledger->allocator = "jemalloc";
	ledger->rss_bytes = process->now.rss_bytes;
	ledger->live_bytes = process->now.balance_bytes;
	ledger->retained_bytes = 0;
	ledger->retained_bytes = ledger_unsplit_bytes(ledger);
	g_array_append_val(ledger->classes, class);
	g_array_append_val(ledger->mappings, mapping);
	g_array_append_val(ledger->pins, pin);
	g_array_append_val(ledger->regions, stacks);
	g_array_append_val(ledger->files, mapped);
	ledger_free(process->ledger);
	process->ledger = ledger;
}

/* The first site is the largest, and the last the oldest. */
static void take_snapshot(struct process *process, int count)
{
	struct sites *sites = sites_new();

	sites->time_s = sites->growth_span_s = process->now.time_s;
	sites->sample_bytes = 512 * 1024;
	for (int i = 0; i < count; i++) {
		struct site *site = sites_add(sites, SITE_SAMPLED);

		site->stack_id = i + 1;
		site->live_bytes = process->now.balance_bytes / 4 / (i + 1);
		site->live_blocks = 100 + i;
		site->error_bytes = site->live_bytes / 20;
		site->growth_bytes = i == 2 ? 8 * MIB : -i;
		site->allocated_bytes = site->live_bytes * (i == 3 ? 100 : 2);
		site->resident_bytes = site->live_bytes / 2;
		site->net_change_bytes = site->growth_bytes;
		site->age_s = i;
		for (int depth = 0; depth < DEPTH; depth++) {
			g_autofree char *name = g_strdup_printf("step%d_%d%s", depth, i >> depth,
								i == 1 && !depth ? MARKUP : "");
			struct frame frame = { name,	   "src/engine.c", "/bin/engine",
					       "0a1b",	   4096 + depth,   10 + depth,
					       depth == 1, depth == 2 };

			sites_add_frame(sites, site, &frame);
		}
	}
	sites_unref(process->sites);
	process->sites = sites;
	if (!process->peak_sites ||
	    sites_live_bytes(sites) >= sites_live_bytes(process->peak_sites)) {
		sites_unref(process->peak_sites);
		process->peak_sites = sites_ref(sites);
	}
}

static void take_reading(struct process *process, int second, int seconds)
{
	struct reading *now = &process->now;
	struct pool *pool = &g_array_index(process->pools, struct pool, 0);
	figure peak_bytes = now->peak_balance_bytes;
	int64_t noise = (second * 7919LL + process->pid * 104729LL) % MIB;

	for (int i = 0; reading_fields[i].name; i++)
		*(figure *)((char *)now + reading_fields[i].offset) = (i + 1) * (MIB + noise);
	now->time_s = second;
	now->balance_bytes = 100 * MIB + 200LL * MIB * second / seconds + noise;
	now->balance_bytes += second == seconds / 3 ? 300 * MIB : 0;
	now->peak_balance_bytes = MAX(peak_bytes, now->balance_bytes);
	now->allocator_bytes = now->balance_bytes + 8 * MIB;
	now->rss_bytes = now->balance_bytes + 80 * MIB;
	now->peak_rss_bytes = now->peak_balance_bytes + 80 * MIB;
	now->cgroup_limit_bytes = 768 * MIB;
	now->reserved_bytes = pool->reserved_bytes = 80 * MIB + 10 * noise;
	now->unreserved_bytes = now->balance_bytes - now->reserved_bytes;
	if (now->unreserved_bytes > process->peak_unreserved_bytes) {
		process->peak_unreserved_bytes = now->unreserved_bytes;
		process->peak_unreserved_time_s = now->time_s;
	}
}

static void advance(struct process *process, int second, int seconds)
{
	struct mark mark = { second, second + 1, 0, false, "" };

	take_reading(process, second, seconds);
	if (second % (seconds / CENSUSES + 4) == 0)
		take_census(process);
	if (second % (seconds / SNAPSHOTS + 1) == 0)
		take_snapshot(process, CLAMP(seconds / 10, 5, SITES));
	g_strlcpy(mark.label, second ? "" : MARKUP, sizeof(mark.label));
	g_array_set_size(process->new_marks, 0);
	if (second % (seconds / MARKS + 20) == 0)
		g_array_append_val(process->new_marks, mark);
	if (second == seconds * 3 / 4)
		process->audit = (struct audit){ AUDIT_MISMATCH, 9, 1, 500, 505, MARKUP };
	if (second == seconds - 1) {
		process->state = PROCESS_KILLED;
		process->end_code = 9;
	}
}

int main(int argc, char **argv)
{
	if (argc < 4)
		return 2;

	int count = (int)strtol(argv[2], NULL, 10), seconds = (int)strtol(argv[3], NULL, 10);
	struct claim *claim = claim_take(argv[1], true);
	struct sink *summary = summary_sink_open(argc > 4 ? argv[4] : "/dev/null");

	if (!claim || !summary)
		return 2;

	struct recorder *recorder = recorder_new(argv[1], claim, 1);
	g_autoptr(GPtrArray) processes =
		g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
	struct store *store;

	for (int i = 0; i < count; i++)
		g_ptr_array_add(processes, make_process(i));
	for (int second = 0; second < seconds; second++) {
		if (second > seconds / 2 && second <= seconds / 2 + GAP_S)
			continue;
		/* Last first, so that they end in another order than they were found. */
		for (int i = count; i-- > 0;) {
			advance(processes->pdata[i], second, seconds);
			while (recorder_is_behind(recorder))
				g_usleep(1000);
			recorder_add(recorder, processes->pdata[i]);
			if (second == seconds - 1)
				summary->ended(summary, processes->pdata[i]);
		}
	}

	int err = recorder_finish(recorder, &store);

	if (store)
		store_close(store);
	claim_release(claim);
	return summary->close(summary) || err ? 1 : 0;
}
