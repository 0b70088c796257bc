#include "model/sites.h"

#include <inttypes.h>
#include <string.h>

static const struct {
	const char *name;
	const char *title; /* of a site with no frames */
} kinds[] = {
	[SITE_SAMPLED] = { "sampled", "(no stack)" },
	[SITE_INHERITED] = { "inherited", "(inherited at fork)" },
	[SITE_GIANT] = { "giant", "(no stack)" },
	[SITE_FAILED] = { "failed", "(no stack)" },
	[SITE_OTHER] = { "other", "(smaller sites)" },
	[SITE_MMAP] = { "mmap", "(no stack)" },
	[SITE_BYPASSED] = { "bypassed", "(no stack)" },
};

const char *const mapped_as_names[] = {
	[MAPPED_NOTHING] = "heap",	 [MAPPED_ANONYMOUS] = "anonymous",
	[MAPPED_STACK] = "thread-stack", [MAPPED_FILE] = "file",
	[MAPPED_SHARED] = "shared",	 NULL,
};

static void clear_site(void *data)
{
	g_array_unref(((struct site *)data)->frames);
}

static void clear_sites(void *data)
{
	struct sites *sites = data;

	g_array_unref(sites->list);
	g_clear_pointer(&sites->ranges, g_array_unref);
	g_string_chunk_free(sites->strings);
}

struct sites *sites_new(void)
{
	struct sites *sites = g_atomic_rc_box_new0(struct sites);

	sites->list = g_array_new(FALSE, TRUE, sizeof(struct site));
	g_array_set_clear_func(sites->list, clear_site);
	sites->strings = g_string_chunk_new(1024);
	sites->inferred_peak_bytes = sites->resident_age_ms = FIGURE_ABSENT;
	return sites;
}

struct sites *sites_ref(struct sites *sites)
{
	return g_atomic_rc_box_acquire(sites);
}

void sites_unref(struct sites *sites)
{
	if (sites)
		g_atomic_rc_box_release_full(sites, clear_sites);
}

struct site *sites_add(struct sites *sites, enum site_kind kind)
{
	struct site site = {
		.kind = kind,
		.resident_bytes = FIGURE_ABSENT,
		.net_change_bytes = FIGURE_ABSENT,
		.growth_bytes = FIGURE_ABSENT,
		.allocated_bytes = FIGURE_ABSENT,
		.allocs = FIGURE_ABSENT,
		.frames = g_array_new(FALSE, TRUE, sizeof(struct frame)),
	};

	g_array_append_val(sites->list, site);
	return &g_array_index(sites->list, struct site, sites->list->len - 1);
}

static const char *intern(struct sites *sites, const char *text)
{
	return text ? g_string_chunk_insert_const(sites->strings, text) : NULL;
}

void sites_add_frame(struct sites *sites, struct site *site, const struct frame *frame)
{
	struct frame copy = *frame;

	copy.function = intern(sites, frame->function);
	copy.file = intern(sites, frame->file);
	copy.module = intern(sites, frame->module);
	copy.build_id = intern(sites, frame->build_id);
	g_array_append_val(site->frames, copy);
}

static int by_live_bytes(const void *left, const void *right)
{
	const struct site *a = left, *b = right;

	if (a->live_bytes != b->live_bytes)
		return a->live_bytes < b->live_bytes ? 1 : -1;
	return (a->allocated_bytes < b->allocated_bytes) -
	       (a->allocated_bytes > b->allocated_bytes);
}

void sites_sort(struct sites *sites)
{
	g_array_sort(sites->list, by_live_bytes);
}

const struct site *sites_find(const struct sites *sites, uint32_t stack_id)
{
	for (unsigned i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->stack_id == stack_id && site->kind != SITE_OTHER)
			return site;
	}
	return NULL;
}

int64_t sites_live_bytes(const struct sites *sites)
{
	double bytes = 0;

	for (unsigned i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		bytes += site->kind == SITE_MMAP ? 0 : (double)site->live_bytes;
	}
	return (int64_t)CLAMP(bytes, 0, 0x1p62);
}

bool sites_have_mappings(const struct sites *sites)
{
	for (unsigned i = 0; i < sites->list->len; i++) {
		if (g_array_index(sites->list, struct site, i).kind == SITE_MMAP)
			return true;
	}
	return false;
}

const struct site *sites_mapping(const struct sites *sites, enum mapped_as mapped_as,
				 bool by_growth)
{
	const struct site *best = NULL;
	int64_t best_bytes = 0;

	for (unsigned i = 0; sites && i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);
		int64_t bytes = by_growth ? figure_or_zero(site->growth_bytes) : site->live_bytes;

		if (site->mapped_as == mapped_as && site->frames->len && bytes > best_bytes) {
			best = site;
			best_bytes = bytes;
		}
	}
	return best;
}

bool site_never_frees(const struct site *site)
{
	return site->kind != SITE_MMAP &&
	       is_nearly_all_live(site->live_bytes, site->allocated_bytes);
}

bool site_names_heap_code(const struct site *site)
{
	return site->kind != SITE_OTHER && site->kind != SITE_INHERITED &&
	       site->kind != SITE_FAILED && site->kind != SITE_MMAP;
}

const struct site *sites_leaking(const struct sites *sites)
{
	const struct site *best = NULL;
	double best_score = 0;

	for (unsigned i = 0; sites && i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);
		double score = (double)site->growth_bytes * (site_never_frees(site) ? 2 : 1);

		if (site_names_heap_code(site) && score > best_score) {
			best = site;
			best_score = score;
		}
	}
	return best;
}

const struct site *sites_cause_of_peak(const struct sites *peak, const struct sites *now)
{
	const struct site *best = NULL;
	double best_fall = 0;

	/* The list is sorted, so a site no larger than the best fall ends the search. */
	for (unsigned i = 0; peak && i < peak->list->len; i++) {
		const struct site *site = &g_array_index(peak->list, struct site, i);

		if ((double)site->live_bytes <= best_fall || (best && now == peak))
			break;

		const struct site *later = now ? sites_find(now, site->stack_id) : NULL;
		double fall = (double)site->live_bytes - (later ? (double)later->live_bytes : 0);

		if (site_names_heap_code(site) && (!best || fall > best_fall)) {
			best = site;
			best_fall = MAX(fall, 0);
		}
	}
	return best;
}

static json_t *frame_to_json(const struct frame *frame)
{
	return json_pack("{ss? ss? so ss? sI ss? sb sb}", "function", frame->function, "file",
			 frame->file, "line", frame->line ? json_integer(frame->line) : json_null(),
			 "module", frame->module, "offset", (json_int_t)frame->offset, "build_id",
			 frame->build_id, "inlined", frame->inlined, "wrapper", frame->wrapper);
}

/* These are for the frames of one struct sites, in which equal strings are one pointer. */
static guint frame_hash(const void *key)
{
	const struct frame *frame = key;

	return g_direct_hash(frame->function) ^ (guint)frame->offset;
}

static gboolean frame_equal(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;

	return a->function == b->function && a->file == b->file && a->module == b->module &&
	       a->build_id == b->build_id && a->offset == b->offset && a->line == b->line &&
	       a->inlined == b->inlined && a->wrapper == b->wrapper;
}

/* Most frames are in many stacks and an object takes a kilobyte, so `made` keeps one of each. */
static json_t *frames_to_json(const struct site *site, GHashTable *made)
{
	json_t *frames = json_array();

	for (unsigned i = 0; i < site->frames->len; i++) {
		struct frame *frame = &g_array_index(site->frames, struct frame, i);
		json_t *object =
			json_incref(g_hash_table_lookup(made, frame)) ?: frame_to_json(frame);

		if (json_array_append_new(frames, object) == 0)
			g_hash_table_insert(made, frame, object);
	}
	return frames;
}

json_t *site_frames_to_json(const struct site *site)
{
	g_autoptr(GHashTable) made = g_hash_table_new(frame_hash, frame_equal);

	return frames_to_json(site, made);
}

static json_t *site_to_json(const struct site *site, bool has_age, GHashTable *made)
{
	g_autofree char *title = site_title(site);

	return json_pack("{ss ss ss sI sI sI sI so so so so so so}", "title", title, "kind",
			 site_kind_name(site->kind), "memory", mapped_as_names[site->mapped_as],
			 "stack_id", (json_int_t)site->stack_id, "live_bytes",
			 (json_int_t)site->live_bytes, "live_blocks", (json_int_t)site->live_blocks,
			 "error_bytes", (json_int_t)site->error_bytes, "resident_bytes",
			 figure_to_json(site->resident_bytes), "growth_bytes",
			 figure_to_json(site->growth_bytes), "net_change_bytes",
			 figure_to_json(site->net_change_bytes), "allocated_bytes",
			 figure_to_json(site->allocated_bytes), "age_s",
			 has_age ? json_real(site->age_s) : json_null(), "frames",
			 frames_to_json(site, made));
}

json_t *sites_to_json(const struct sites *sites, unsigned most)
{
	g_autoptr(GHashTable) made = g_hash_table_new(frame_hash, frame_equal);
	json_t *array = json_array();

	for (unsigned i = 0; i < MIN(sites->list->len, most); i++)
		json_array_append_new(
			array, site_to_json(&g_array_index(sites->list, struct site, i),
					    !figure_known(sites->inferred_peak_bytes), made));
	return array;
}

const char *site_kind_name(enum site_kind kind)
{
	return kinds[kind].name;
}

/* In a stripped file, a nameless function that a wrapper calls is part of that wrapper. */
static bool serves_wrapper(const struct site *site, unsigned index)
{
	const char *module = g_array_index(site->frames, struct frame, index).module;

	for (unsigned i = index; module && i < site->frames->len; i++) {
		const struct frame *frame = &g_array_index(site->frames, struct frame, i);

		if (frame->function || g_strcmp0(frame->module, module) != 0)
			return frame->wrapper && g_strcmp0(frame->module, module) == 0;
	}
	return false;
}

bool site_is_cut(const struct site *site)
{
	unsigned frames = 0;

	for (unsigned i = 0; i < site->frames->len; i++)
		frames += !g_array_index(site->frames, struct frame, i).inlined;
	return frames >= SITE_MAX_FRAMES;
}

unsigned site_caller(const struct site *site)
{
	for (unsigned i = 0; i < site->frames->len; i++) {
		if (!g_array_index(site->frames, struct frame, i).wrapper &&
		    !serves_wrapper(site, i))
			return i;
	}
	return 0;
}

const struct frame *site_script_caller(const struct site *site)
{
	unsigned caller = site_caller(site);

	for (unsigned i = caller; i < site->frames->len; i++) {
		const struct frame *frame = &g_array_index(site->frames, struct frame, i);

		/* A name in brackets is a JIT's stub or interpreter, and what follows is further
		 * out. */
		if (frame_is_script(frame) && !frame->wrapper)
			return i == caller || frame->function[0] == '(' ? NULL : frame;
	}
	return NULL;
}

static const char *last_component(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

struct units_text site_error_text(const struct site *site)
{
	struct units_text error = { "" };

	if (site->error_bytes && site->live_bytes && site->kind != SITE_MMAP)
		g_snprintf(
			error.text, sizeof(error.text), "±%.0f%%",
			CLAMP(100 * (double)site->error_bytes / (double)site->live_bytes, 1, 999));
	return error;
}

struct units_text site_live_text(const struct site *site)
{
	struct units_text live = units_bytes(site->live_bytes), error = site_error_text(site);

	if (error.text[0])
		g_snprintf(live.text, sizeof(live.text), "%s (%s)",
			   units_bytes(site->live_bytes).text, error.text);
	else if (site->error_bytes && site->kind == SITE_MMAP)
		g_snprintf(live.text, sizeof(live.text), "at least %s",
			   units_bytes(site->live_bytes).text);
	return live;
}

char *frame_name(const struct frame *frame)
{
	if (frame->function)
		return g_strdup(frame->function);
	if (frame->module)
		return g_strdup_printf("%s+0x%" PRIx64, last_component(frame->module),
				       frame->offset);
	return g_strdup_printf("0x%" PRIx64, frame->offset);
}

/* Folds the arguments of a long C++ or Rust name, and of its templates. */
static char *short_name(const struct frame *frame)
{
	enum { LONG_NAME_BYTES = 64 };
	g_autofree char *name = frame_name(frame);
	GString *folded = g_string_new(NULL);
	int depth = 0;

	for (const char *at = name; *at; at++) {
		/* Rust's "<Type as Trait>" and C++'s "(anonymous namespace)" open a name. */
		bool opens = strchr("<(", *at) && (depth || (at > name && at[-1] != ':'));
		bool closes = strchr(">)", *at) && depth;

		if (closes && --depth == 0 && !strchr("<(", at[-1]))
			g_string_append(folded, "…");
		if (!depth)
			g_string_append_c(folded, *at);
		depth += opens;
	}
	/* An operator can leave the brackets uneven. */
	if (depth || strlen(name) <= LONG_NAME_BYTES)
		g_string_assign(folded, name);
	return g_string_free(folded, FALSE);
}

static char *with_place(const char *name, const struct frame *frame)
{
	if (frame->file && !frame->line && frame_is_script(frame))
		return g_strdup_printf("%s (%s)", name,
				       g_str_has_prefix(frame->file, "node:")
					       ? frame->file
					       : last_component(frame->file));
	if (frame->file && frame->line)
		return g_strdup_printf("%s (%s:%d)", name, last_component(frame->file),
				       frame->line);
	if (frame->function && frame->module)
		return g_strdup_printf("%s (%s)", name, last_component(frame->module));
	return g_strdup(name);
}

char *frame_title(const struct frame *frame)
{
	g_autofree char *name = short_name(frame);

	return with_place(name, frame);
}

char *frame_full_title(const struct frame *frame)
{
	g_autofree char *name = frame_name(frame);

	return with_place(name, frame);
}

char *site_title(const struct site *site)
{
	if (!site->frames->len)
		return g_strdup(kinds[site->kind].title);
	return frame_title(&g_array_index(site->frames, struct frame, site_caller(site)));
}

char *site_key(const struct site *site, unsigned max_frames)
{
	if (!site->frames->len)
		return site_title(site);

	GString *key = g_string_new(NULL);

	for (unsigned i = site_caller(site); i < site->frames->len && max_frames; i++) {
		const struct frame *frame = &g_array_index(site->frames, struct frame, i);

		if (frame->wrapper && key->len)
			continue;

		g_autofree char *name = frame_name(frame);

		g_string_append_printf(key, "%s%s", key->len ? " < " : "", name);
		max_frames--;
	}
	return g_string_free(key, FALSE);
}
