/* Writes the few messages of pprof's profile.proto that a heap profile needs. */
#include <errno.h>
#include <math.h>
#include <zlib.h>

#include "base/units.h"
#include "outputs/sites/formats.h"

/* Field numbers, by message. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME_NS = 9,
	PROFILE_DURATION_NS = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum { VALUE_TYPE_NAME = 1, VALUE_TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_NAMED };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

struct writer {
	GString *profile;
	/* Each maps the encoded entry, less its id, to that id. */
	GHashTable *strings, *mappings, *functions, *locations;
	bool has_allocs;
};

static void put_varint(GString *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		g_string_append_c(out, (char)(value | 0x80));
	g_string_append_c(out, (char)value);
}

static void put_number(GString *out, unsigned field, uint64_t value)
{
	put_varint(out, field << 3 | WIRE_VARINT);
	put_varint(out, value);
}

static void put_bytes(GString *out, unsigned field, const GString *bytes)
{
	put_varint(out, field << 3 | WIRE_BYTES);
	put_varint(out, bytes->len);
	g_string_append_len(out, bytes->str, (gssize)bytes->len);
}

/* Returns the entry's place in its table, from 1, and says whether it was added just now. */
static unsigned enter(GHashTable *table, const GString *entry, bool *is_new)
{
	g_autoptr(GBytes) key = g_bytes_new(entry->str, entry->len);
	unsigned id = GPOINTER_TO_UINT(g_hash_table_lookup(table, key));

	*is_new = !id;
	if (!id) {
		id = g_hash_table_size(table) + 1;
		g_hash_table_insert(table, g_steal_pointer(&key), GUINT_TO_POINTER(id));
	}
	return id;
}

static unsigned string_index(struct writer *writer, const char *text)
{
	g_autoptr(GString) entry = g_string_new(text);
	bool is_new;
	unsigned id = enter(writer->strings, entry, &is_new);

	if (is_new)
		put_bytes(writer->profile, PROFILE_STRING, entry);
	return id - 1;
}

/* Mappings, functions and locations all have their id as the first field. */
static unsigned message_id(struct writer *writer, GHashTable *table, unsigned field, GString *entry)
{
	bool is_new;
	unsigned id = enter(table, entry, &is_new);

	if (is_new) {
		put_number(entry, LOCATION_ID, id);
		put_bytes(writer->profile, field, entry);
	}
	return id;
}

static unsigned mapping_id(struct writer *writer, const struct frame *frame)
{
	g_autoptr(GString) entry = g_string_new(NULL);

	put_number(entry, MAPPING_LIMIT, INT64_MAX);
	put_number(entry, MAPPING_FILE, string_index(writer, frame->module));
	put_number(entry, MAPPING_BUILD_ID, string_index(writer, frame->build_id));
	put_number(entry, MAPPING_NAMED, true);
	return message_id(writer, writer->mappings, PROFILE_MAPPING, entry);
}

static void put_line(struct writer *writer, GString *location, const struct frame *frame)
{
	g_autoptr(GString) function = g_string_new(NULL);
	g_autoptr(GString) line = g_string_new(NULL);
	g_autofree char *name = frame_name(frame);

	put_number(function, FUNCTION_NAME, string_index(writer, name));
	put_number(function, FUNCTION_FILE, string_index(writer, frame->file));
	put_number(line, LINE_FUNCTION,
		   message_id(writer, writer->functions, PROFILE_FUNCTION, function));
	put_number(line, LINE_NUMBER, frame->line);
	put_bytes(location, LOCATION_LINE, line);
}

/* One location is a frame with all that were inlined into it. */
static void put_stack(struct writer *writer, GString *sample, const struct frame *frames,
		      unsigned count)
{
	g_autoptr(GString) location = g_string_new(NULL);

	for (unsigned i = 0; i < count; i++) {
		put_line(writer, location, &frames[i]);
		if (frames[i].inlined && i + 1 < count)
			continue;
		if (frames[i].module)
			put_number(location, LOCATION_MAPPING, mapping_id(writer, &frames[i]));
		put_number(location, LOCATION_ADDRESS, frames[i].offset);
		put_number(sample, SAMPLE_LOCATION,
			   message_id(writer, writer->locations, PROFILE_LOCATION, location));
		g_string_truncate(location, 0);
	}
}

static void put_sample(struct writer *writer, const struct site *site)
{
	g_autoptr(GString) sample = g_string_new(NULL);
	const char *tag = site_mapping_tag(site);
	g_autofree char *title = site_title(site);
	g_autofree char *root = tag ? g_strdup_printf("[%s]", tag) : NULL;

	if (site->frames->len)
		put_stack(writer, sample, &g_array_index(site->frames, struct frame, 0),
			  site->frames->len);
	else
		put_stack(writer, sample, &(struct frame){ .function = title }, 1);
	if (root)
		put_stack(writer, sample, &(struct frame){ .function = root }, 1);
	/* Addresses that were only reserved would dwarf all that the heap ever allocated. */
	if (writer->has_allocs)
		put_number(sample, SAMPLE_VALUE, tag ? 0 : MAX(site->allocs, 0));
	put_number(sample, SAMPLE_VALUE, tag ? 0 : MAX(site->allocated_bytes, 0));
	put_number(sample, SAMPLE_VALUE, site->live_blocks);
	put_number(sample, SAMPLE_VALUE, site->live_bytes);
	put_bytes(writer->profile, PROFILE_SAMPLE, sample);
}

static void put_value_type(struct writer *writer, unsigned field, const char *name,
			   const char *unit)
{
	g_autoptr(GString) type = g_string_new(NULL);

	put_number(type, VALUE_TYPE_NAME, string_index(writer, name));
	put_number(type, VALUE_TYPE_UNIT, string_index(writer, unit));
	put_bytes(writer->profile, field, type);
}

/* The format has no place for a sample's error. */
static void put_estimate_comment(struct writer *writer, const struct sites *sites)
{
	double variance = 0;

	for (unsigned i = 0; i < sites->list->len; i++)
		variance += pow((double)g_array_index(sites->list, struct site, i).error_bytes, 2);

	g_autofree char *text = g_strdup_printf(
		"These are estimates from one stack in about every %s allocated. The total in use "
		"has a standard error of %s.",
		units_bytes(sites->sample_bytes).text,
		units_bytes(llround(fmin(sqrt(variance), 0x1p62))).text);

	put_number(writer->profile, PROFILE_COMMENT, string_index(writer, text));
}

static int write_gzip(FILE *out, const GString *data)
{
	enum { GZIP_WINDOW = MAX_WBITS + 16, MEMORY_LEVEL = 8 };
	z_stream stream = { .next_in = (Bytef *)data->str, .avail_in = data->len };
	Bytef buffer[16384];
	int status = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
				  MEMORY_LEVEL, Z_DEFAULT_STRATEGY);

	while (status == Z_OK) {
		stream.next_out = buffer;
		stream.avail_out = sizeof(buffer);
		status = deflate(&stream, Z_FINISH);
		fwrite(buffer, 1, sizeof(buffer) - stream.avail_out, out);
	}
	deflateEnd(&stream);
	return status == Z_STREAM_END ? 0 : -ENOMEM;
}

static uint64_t to_ns(double seconds)
{
	return (uint64_t)fmin(fmax(seconds * 1e9, 0), 0x1p62);
}

static GHashTable *table_new(void)
{
	return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
				     NULL);
}

int sites_write_pprof(FILE *out, const struct sites *sites, double start_unix_s)
{
	g_autoptr(GString) profile = g_string_new(NULL);
	g_autoptr(GHashTable) strings = table_new(), mappings = table_new();
	g_autoptr(GHashTable) functions = table_new(), locations = table_new();
	struct writer writer = { profile, strings, mappings, functions, locations, false };

	for (unsigned i = 0; i < sites->list->len; i++)
		writer.has_allocs |=
			figure_known(g_array_index(sites->list, struct site, i).allocs);
	string_index(&writer, ""); /* the format wants it first */
	if (writer.has_allocs)
		put_value_type(&writer, PROFILE_SAMPLE_TYPE, "alloc_objects", "count");
	put_value_type(&writer, PROFILE_SAMPLE_TYPE, "alloc_space", "bytes");
	put_value_type(&writer, PROFILE_SAMPLE_TYPE, "inuse_objects", "count");
	put_value_type(&writer, PROFILE_SAMPLE_TYPE, "inuse_space", "bytes");
	put_value_type(&writer, PROFILE_PERIOD_TYPE, "space", "bytes");
	put_number(profile, PROFILE_PERIOD, sites->sample_bytes);
	if (start_unix_s > 0) {
		put_number(profile, PROFILE_TIME_NS, to_ns(start_unix_s + sites->time_s));
		put_number(profile, PROFILE_DURATION_NS, to_ns(sites->time_s));
	}
	if (sites->sample_bytes > 1)
		put_estimate_comment(&writer, sites);
	if (sites->since_attach)
		put_number(profile, PROFILE_COMMENT, string_index(&writer, SITES_SINCE_ATTACH));
	else if (sites->mappings_since_attach && sites_have_mappings(sites))
		put_number(profile, PROFILE_COMMENT,
			   string_index(&writer, SITES_MAPPINGS_SINCE_ATTACH));
	if (!sites->sample_bytes && sites_have_mappings(sites))
		put_number(profile, PROFILE_COMMENT, string_index(&writer, SITES_NO_HEAP));
	put_number(profile, PROFILE_DEFAULT_SAMPLE_TYPE, string_index(&writer, "inuse_space"));
	for (unsigned i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->kind != SITE_FAILED)
			put_sample(&writer, site);
	}
	return write_gzip(out, profile);
}
