#include <inttypes.h>

#include "outputs/sites/formats.h"

/* The format has no quoting, and Rust's array types hold semicolons. */
static void write_name(FILE *out, char *name, char separator)
{
	fprintf(out, "%s%c", g_strdelimit(name, ";", ','), separator);
	g_free(name);
}

void sites_write_folded(FILE *out, const struct sites *sites)
{
	for (unsigned i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->live_bytes <= 0)
			continue;
		if (site_mapping_tag(site))
			fprintf(out, "[%s];", site_mapping_tag(site));
		if (!site->frames->len)
			write_name(out, site_title(site), ' ');
		for (unsigned depth = site->frames->len; depth-- > 0;)
			write_name(out,
				   frame_name(&g_array_index(site->frames, struct frame, depth)),
				   depth ? ';' : ' ');
		fprintf(out, "%" PRId64 "\n", site->live_bytes);
	}
}
