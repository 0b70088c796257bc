#include "gate/suppressions.h"

#include <string.h>

#include "base/diag.h"

#define PREFIX "leak:"

static void clear_rule(void *data)
{
	struct suppression *rule = data;

	g_free(rule->pattern);
	g_strfreev(rule->pieces);
}

/* Returns what is wrong with the line, or NULL. */
static const char *add_rule(GArray *rules, char *line, unsigned number)
{
	if (g_ascii_strncasecmp(line, PREFIX, strlen(PREFIX)) != 0)
		return "does not start with '" PREFIX "'";

	const char *pattern = g_strchug(line + strlen(PREFIX));
	struct suppression rule = {
		.line = number,
		.at_start = g_str_has_prefix(pattern, "^"),
		.at_end = g_str_has_suffix(pattern, "$"),
	};
	g_autofree char *body =
		g_strndup(pattern + rule.at_start, strlen(pattern) - rule.at_start - rule.at_end);

	if (!*body)
		return "has no pattern";
	if (!g_utf8_validate(body, -1, NULL))
		return "is not UTF-8";
	rule.pattern = g_strdup(pattern);
	rule.pieces = g_strsplit(body, "*", -1);
	g_array_append_val(rules, rule);
	return NULL;
}

GArray *suppressions_parse(const char *text, const char *path)
{
	g_autoptr(GArray) rules = g_array_new(FALSE, FALSE, sizeof(struct suppression));

	g_array_set_clear_func(rules, clear_rule);
	for (unsigned number = 1; *text; number++) {
		size_t length = strcspn(text, "\r\n");
		g_autofree char *line = g_strstrip(g_strndup(text, length));
		const char *fault = *line && *line != '#' ? add_rule(rules, line, number) : NULL;

		if (fault) {
			diag_error("%s:%u: '%.80s' %s", path, number, line, fault);
			diag_hint("a suppression looks like '" PREFIX
				  "parse_config'; a comment starts with '#'");
			return NULL;
		}
		text += length;
		text += strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
	}
	return g_steal_pointer(&rules);
}

static bool matches(const struct suppression *rule, const char *name)
{
	for (char **piece = rule->pieces; name && *piece; piece++) {
		bool anchored = rule->at_start && piece == rule->pieces;

		if (rule->at_end && !piece[1])
			return anchored ? strcmp(name, *piece) == 0
					: g_str_has_suffix(name, *piece);

		const char *found = strstr(name, *piece);

		name = found && (!anchored || found == name) ? found + strlen(*piece) : NULL;
	}
	return name != NULL;
}

int suppressions_match(const GArray *rules, const struct frame *frame)
{
	for (unsigned i = 0; i < rules->len; i++) {
		const struct suppression *rule = &g_array_index(rules, struct suppression, i);

		if (matches(rule, frame->function) || matches(rule, frame->file) ||
		    matches(rule, frame->module))
			return (int)i;
	}
	return SUPPRESSION_NONE;
}
