/* The JSON form of a process, which docs/reference/summary.md describes. */
#include "model/process.h"

static json_t *pool_to_json(const void *element)
{
	const struct pool *pool = element;

	return json_pack("{ss so so so sI sI sb}", "name", pool->name, "reserved_bytes",
			 figure_to_json(pool->reserved_bytes), "peak_bytes",
			 figure_to_json(pool->peak_bytes), "limit_bytes",
			 figure_to_json(pool->limit_bytes), "underflows",
			 (json_int_t)pool->underflows, "overruns", (json_int_t)pool->overruns,
			 "external", pool->external);
}

static json_t *share_to_json(const void *element)
{
	const struct share *share = element;

	return json_pack("{ss so}", "name", share->name, "balance_bytes",
			 figure_to_json(share->balance_bytes));
}

static json_t *mark_to_json(const void *element)
{
	const struct mark *mark = element;

	return json_pack("{sf sI ss so sb}", "time_s", mark->time_s, "iteration",
			 (json_int_t)mark->iteration, "label", mark->label, "balance_bytes",
			 figure_to_json(mark->balance_bytes), "external", mark->external);
}

static json_t *warning_to_json(const void *element)
{
	return json_string(((const struct warning *)element)->text);
}

static json_t *allocator_to_json(const void *element)
{
	const struct allocator *allocator = element;

	return json_pack("{ss ss sb ss ss}", "name", allocator->name, "path", allocator->path,
			 "covered", allocator->covered, "prefix", allocator->prefix, "use",
			 allocator_use_names[allocator->use]);
}

static json_t *heap_to_json(const void *element)
{
	const struct heap *heap = element;

	return json_pack("{ss ss sf sf so so ss?}", "name", heap->name, "path", heap->path,
			 "time_s", heap->time_s, "took_s", heap->took_s, "allocator_bytes",
			 figure_to_json(heap->allocator_bytes), "error_bytes",
			 figure_to_json(heap->error_bytes), "reason",
			 heap->reason[0] ? heap->reason : NULL);
}

static json_t *descriptors_to_json(const void *element)
{
	const struct descriptor_group *group = element;

	return json_pack("{ss ss sI sI}", "kind", descriptor_kinds[group->kind], "name",
			 group->name, "count", (json_int_t)group->count, "bytes",
			 (json_int_t)group->bytes);
}

static json_t *content_to_json(const void *element)
{
	const struct content *content = element;

	return json_pack("{ss? ss sI sI sI sI so so sf sf}", "type",
			 content->type[0] ? content->type : NULL, "heap", content->heap,
			 "block_bytes", (json_int_t)content->block_bytes, "blocks",
			 (json_int_t)content->blocks, "bytes", (json_int_t)content->bytes,
			 "error_bytes", (json_int_t)content->error_bytes, "growth_bytes",
			 figure_to_json(content->growth_bytes), "growth_bytes_per_s",
			 figure_to_json(content->growth_bytes_per_s), "growth_span_s",
			 content->growth_span_s, "time_s", content->time_s);
}

static json_t *runtime_to_json(const struct runtime *runtime, const struct room *room)
{
	if (!runtime->name[0])
		return json_null();
	return json_pack("{ss ss? ss? so so}", "name", runtime->name, "version",
			 runtime->version[0] ? runtime->version : NULL, "reason",
			 runtime->reason[0] ? runtime->reason : NULL, "heap_limit_bytes",
			 figure_to_json(room->heap_limit_bytes), "room_bytes",
			 figure_to_json(room->peak_bytes));
}

static void reading_to_json(json_t *object, const struct reading *reading)
{
	for (const struct figure_field *field = reading_fields; field < outside_rss_fields; field++)
		json_object_set_new(object, field->name,
				    figure_to_json(figure_get(reading, field)));
	json_object_set_new(object, "outside_rss",
			    figures_to_json(json_object(), reading, outside_rss_fields));
}

static json_t *end_code_to_json(const struct process *process, enum process_state state)
{
	return process->state == state ? json_integer(process->end_code) : json_null();
}

static json_t *sentence_to_json(const char *text)
{
	return text[0] ? json_string(text) : json_null();
}

static void add_sites(json_t *object, const struct sites *sites, const struct sites *peak)
{
	json_object_update_new(
		object, json_pack("{so so so so so so so}", "sites",
				  sites ? sites_to_json(sites, G_MAXUINT) : json_null(),
				  "sites_since_attach",
				  sites ? json_boolean(sites->since_attach) : json_null(),
				  "mmap_sites_since_attach",
				  sites ? json_boolean(sites->mappings_since_attach) : json_null(),
				  "sites_resident_age_ms",
				  figure_to_json(sites ? sites->resident_age_ms : FIGURE_ABSENT),
				  "peak_sites", peak ? sites_to_json(peak, G_MAXUINT) : json_null(),
				  "peak_sites_time_s", peak ? json_real(peak->time_s) : json_null(),
				  "peak_sites_inferred",
				  peak ? json_boolean(figure_known(peak->inferred_peak_bytes))
				       : json_null()));
}

/* A problem always has a finding, unless it comes from a recording that has no list of them. */
static json_t *known_findings_to_json(const struct process *process)
{
	if (!process->findings->len && process->verdict.kind > VERDICT_STEADY)
		return json_null();
	return findings_to_json(process->findings);
}

json_t *process_to_json(const struct process *process, bool detail)
{
	bool reserves = figure_known(process->peak_unreserved_bytes);
	json_t *object = json_pack("{sf si ss so ss so so ss}", "time_s", process->now.time_s,
				   "pid", process->pid, "comm", process->comm, "ppid",
				   process->ppid ? json_integer(process->ppid) : json_null(),
				   "state", state_names[process->state], "exit_status",
				   end_code_to_json(process, PROCESS_EXITED), "signal",
				   end_code_to_json(process, PROCESS_KILLED), "source",
				   source_names[process->source]);
	const struct {
		const char *name;
		json_t *value;
	} fields[] = {
		{ "inherited_bytes",
		  figure_to_json(process->source == SOURCE_SHIM ? process->inherited_bytes
								: FIGURE_ABSENT) },
		{ "mode", process->mode ? json_string(process->mode) : json_null() },
		{ "peak_balance_error_bytes", figure_to_json(process->peak_balance_error_bytes) },
		{ "peak_lag_bytes", figure_to_json(process->peak_lag_bytes) },
		{ "peak_unreserved_bytes", figure_to_json(process->peak_unreserved_bytes) },
		{ "peak_unreserved_time_s",
		  reserves ? json_real(process->peak_unreserved_time_s) : json_null() },
		{ "lost_readings", figure_to_json(process->lost_readings) },
		{ "cmdline", process->cmdline ? json_string(process->cmdline) : json_null() },
		{ "oom_killed", process->oom_killed == OOM_UNKNOWN
					? json_null()
					: json_boolean(process->oom_killed == OOM_KILLED) },
		{ "cgroup", process->cgroup ? json_string(process->cgroup) : json_null() },
		{ "allocators", records_to_json(process->allocators, allocator_to_json) },
		{ "shares", records_to_json(process->shares, share_to_json) },
		{ "heaps", records_to_json(process->heaps, heap_to_json) },
		{ "descriptors", records_to_json(process->descriptors, descriptors_to_json) },
		{ "runtime", runtime_to_json(&process->runtime, &process->room) },
		{ "contents", process->contents->len
				      ? records_to_json(process->contents, content_to_json)
				      : json_null() },
		{ "pools", records_to_json(process->pools, pool_to_json) },
		{ "ledger", process->ledger ? ledger_to_json(process->ledger) : json_null() },
		{ "verdict", json_string(verdict_names[process->verdict.kind]) },
		{ "finding", sentence_to_json(process->verdict.finding) },
		{ "remedy", sentence_to_json(process->verdict.remedy) },
		{ "findings", known_findings_to_json(process) },
		{ "audit", audit_to_json(&process->audit) },
		{ "warnings", records_to_json(process->warnings, warning_to_json) },
	};

	reading_to_json(object, &process->now);
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		json_object_set_new(object, fields[i].name, fields[i].value);
	if (process->ledger)
		json_object_set_new(json_object_get(object, "ledger"), "age_s",
				    json_real(process_ledger_age_s(process)));
	if (detail)
		add_sites(object, process->sites, process->peak_sites);
	else
		json_object_set_new(object, "marks",
				    records_to_json(process->new_marks, mark_to_json));
	return object;
}
