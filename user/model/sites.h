/* sites: the call sites of a process's sampled blocks at one moment. Immutable once shared. */
#ifndef ACCOUNTD_SITES_H
#define ACCOUNTD_SITES_H

#include <glib.h>

#include "base/units.h"
#include "model/figure.h"

enum { SITE_MAX_FRAMES = 64 }; /* not counting those that were inlined */

/* The strings belong to the struct sites. One that is not known is NULL. */
struct frame {
	const char *function;
	const char *file;
	const char *module;
	const char *build_id;
	uint64_t offset;
	int line;     /* 0 if not known */
	bool inlined; /* into the frame after it */
	bool wrapper; /* an allocation helper, such as zmalloc, which titles skip */
};

/* Whether it is interpreted or compiled at run time: it has a name, yet lies in no module. */
static inline bool frame_is_script(const struct frame *frame)
{
	return frame->function && !frame->module;
}

/* Whether it is a bare address, as in code from a JIT that has written no perf map. */
static inline bool frame_is_unnamed(const struct frame *frame)
{
	return !frame->function && !frame->module;
}

enum site_kind {
	SITE_SAMPLED,
	SITE_INHERITED,
	SITE_GIANT,
	SITE_FAILED,
	SITE_OTHER,    /* the sum of the sites that were too small to list */
	SITE_MMAP,     /* memory outside the allocators; live_bytes are those resident or in swap */
	SITE_BYPASSED, /* its blocks are freed past an injected shim, so it is never listed */
};

/* What most of the memory of a SITE_MMAP is. */
enum mapped_as { MAPPED_NOTHING, MAPPED_ANONYMOUS, MAPPED_STACK, MAPPED_FILE, MAPPED_SHARED };

/* As JSON and recordings spell them; the list ends with NULL. */
extern const char *const mapped_as_names[];

/* The shim counts no further, so an allocated_bytes this large is only a lower bound. */
#define SITE_MOST_BYTES (INT64_C(1) << 56)

struct site {
	enum site_kind kind;
	enum mapped_as mapped_as;
	uint32_t stack_id;
	int64_t live_bytes;
	int64_t live_blocks;
	int64_t error_bytes;	 /* one standard error of live_bytes; 0 when exact */
	figure resident_bytes;	 /* the live bytes that are in RSS */
	figure net_change_bytes; /* in live_bytes, over the span */
	figure growth_bytes;	 /* the same, less any rise that only regained an earlier high */
	figure allocated_bytes;
	figure allocs;
	double age_s;	/* mean age of the live bytes */
	GArray *frames; /* struct frame, innermost first */
};

/* Addresses that the code of one library or executable mapped. */
struct site_range {
	uint64_t start, end;
	int64_t resident_bytes;
	const char *library; /* the file's name, less its folder; interned for good */
};

struct sites {
	double time_s;
	double growth_span_s; /* growth_bytes is over this long before time_s; 0 if not known */
	int64_t sample_bytes; /* 0 if the heap is not sampled */
	int64_t lost_samples;
	bool since_attach;    /* older blocks are in none of them */
	const char *bypassed; /* the titles of the SITE_BYPASSED that were left out, or NULL */
	figure inferred_peak_bytes; /* known if no profile saw this peak, and it was reconstructed
				     */
	figure resident_age_ms;	    /* known if resident_bytes are from this long before time_s */
	GArray *list;		    /* struct site, largest live_bytes first */
	GStringChunk *strings;

	/* Of the SITE_MMAP. Only the first is recorded. */
	bool mappings_since_attach;
	double mappings_seen; /* the share of the calls that was seen, from 0 to 1 */
	GArray *ranges;	      /* struct site_range, by address */
};

struct sites *sites_new(void);
struct sites *sites_ref(struct sites *sites);
void sites_unref(struct sites *sites); /* NULL is fine */

/* Appends an empty site. The pointer is good until the next call. */
struct site *sites_add(struct sites *sites, enum site_kind kind);

/* Appends a copy of the frame, and of its strings, to one of the sites. */
void sites_add_frame(struct sites *sites, struct site *site, const struct frame *frame);

/* Puts the list in its order, once every site has been added. */
void sites_sort(struct sites *sites);

/* The site with the segment's stack id, or NULL. */
const struct site *sites_find(const struct sites *sites, uint32_t stack_id);

#define SITES_SINCE_ATTACH "The call sites have only the blocks allocated since attach."
#define SITES_MAPPINGS_SINCE_ATTACH "The call sites have only the mappings made since attach."
#define SITES_NO_HEAP "The heap has no call sites here: these are of mappings only."

bool sites_have_mappings(const struct sites *sites);

/* The site of such mappings that grew most, or else the largest. NULL if the sites are. */
const struct site *sites_mapping(const struct sites *sites, enum mapped_as mapped_as,
				 bool by_growth);

/* The sum of the live bytes in the heap. */
int64_t sites_live_bytes(const struct sites *sites);

/* Whether it is code that allocated live blocks, and not a mapping or a sum of other sites. */
bool site_names_heap_code(const struct site *site);

/* The two figures are read a moment apart, and a script's line may also enlarge its list. */
static inline bool is_nearly_all_live(int64_t live_bytes, int64_t allocated_bytes)
{
	return allocated_bytes > 0 && (double)live_bytes >= 0.98 * (double)allocated_bytes;
}

/* Whether next to nothing that was allocated there has been freed. */
bool site_never_frees(const struct site *site);

/*
 * The site that best explains a growing heap: the one that grew most, where growth that is never
 * freed counts double. NULL if none grew, or the sites are NULL.
 */
const struct site *sites_leaking(const struct sites *sites);

/*
 * The site of the peak that has fallen furthest since, or the largest if none has. NULL if there is
 * no site to name. Either argument may be NULL.
 */
const struct site *sites_cause_of_peak(const struct sites *peak, const struct sites *now);

/* One standard error, as "±35%"; empty if the live bytes are exact or only a lower bound. */
struct units_text site_error_text(const struct site *site);

/* "4.00 MiB", with its error if it has one: "4.00 MiB (±35%)". */
struct units_text site_live_text(const struct site *site);

/* The array of the summary's "sites" field, up to `most` of them. */
json_t *sites_to_json(const struct sites *sites, unsigned most);
json_t *site_frames_to_json(const struct site *site);

/* What marks a site of mappings wherever it stands beside the heap's; NULL for one of those. */
static inline const char *site_mapping_tag(const struct site *site)
{
	return site->kind != SITE_MMAP		 ? NULL
	       : site->mapped_as == MAPPED_STACK ? "threads"
						 : "mmap";
}

const char *site_kind_name(enum site_kind kind);

/* Whether its stack is as deep as one is ever taken, so that outer callers may be missing. */
bool site_is_cut(const struct site *site);

/* The index of the innermost frame that is no wrapper; 0 if all are. */
unsigned site_caller(const struct site *site);

/* The innermost script frame beyond the caller, if the caller is native code; else NULL. */
const struct frame *site_script_caller(const struct site *site);

/* Free each of these with g_free(). */
char *frame_name(const struct frame *frame);	   /* "parse", or "libfoo.so+0x1a2b" */
char *frame_title(const struct frame *frame);	   /* "parse (request.c:41)" */
char *frame_full_title(const struct frame *frame); /* the same, with no long name shortened */
char *site_title(const struct site *site);	   /* that of its caller, or what kind it is */

/* Up to max_frames names from the caller outward, less wrappers. A rebuild leaves it the same. */
char *site_key(const struct site *site, unsigned max_frames);

#endif
