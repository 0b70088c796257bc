/* The list of a target's mappings. */
#include <errno.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "target/target.h"

/* Reads a number that the separator follows, and steps past both. */
static bool take_number(char **at, int base, char separator, uint64_t *value)
{
	char *end;

	*value = strtoull(*at, &end, base);
	if (end == *at || (*end && *end != separator))
		return false;
	*at = *end ? end + 1 : end;
	return true;
}

bool target_parse_mapping(char *line, struct mapping *mapping)
{
	static const char deleted[] = " (deleted)";
	uint64_t major, minor, inode;

	if (!take_number(&line, 16, '-', &mapping->start) ||
	    !take_number(&line, 16, ' ', &mapping->end) || strnlen(line, 5) < 5)
		return false;
	mapping->readable = line[0] == 'r';
	mapping->writable = line[1] == 'w';
	mapping->executable = line[2] == 'x';
	mapping->shared = line[3] == 's';
	line += 5;
	if (!take_number(&line, 16, ' ', &mapping->offset) ||
	    !take_number(&line, 16, ':', &major) || !take_number(&line, 16, ' ', &minor) ||
	    !take_number(&line, 10, ' ', &inode))
		return false;
	mapping->device = makedev(major, minor);
	mapping->inode = inode;
	mapping->path = line + strspn(line, " ");
	mapping->deleted = g_str_has_suffix(mapping->path, deleted);
	if (mapping->deleted)
		mapping->path[strlen(mapping->path) - strlen(deleted)] = '\0';
	return mapping->start < mapping->end;
}

static void mapping_clear(void *element)
{
	g_free(((struct mapping *)element)->path);
}

int target_read_maps(const struct target *target, GArray **maps)
{
	g_autofree char *text = NULL;
	int err = target_read_proc(target, "maps", &text);

	if (err)
		return err;
	if (!*text)
		return -ESRCH;
	*maps = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	g_array_set_clear_func(*maps, mapping_clear);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		struct mapping mapping;

		if (!target_parse_mapping(line, &mapping))
			continue;
		mapping.path = g_strdup(mapping.path);
		g_array_append_val(*maps, mapping);
	}
	return 0;
}

const struct mapping *target_find_mapping(const GArray *maps, uint64_t address)
{
	for (guint i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (address >= mapping->start && address < mapping->end)
			return mapping;
	}
	return NULL;
}
