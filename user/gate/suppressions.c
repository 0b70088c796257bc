#include "gate/suppressions.h"

#include <string.h>

#include "base/diag.h"
#include "elf/names.h"

#define PREFIX "leak:"
#define CALLED_BY " < "

static void clear_rule(void *data)
{
	struct suppression *rule = data;

	g_free(rule->pattern);
	g_strfreev(rule->pieces);
	g_clear_pointer(&rule->links, g_array_unref);
}

static GArray *rules_new(void)
{
	GArray *rules = g_array_new(FALSE, FALSE, sizeof(struct suppression));

	g_array_set_clear_func(rules, clear_rule);
	return rules;
}

/* Returns what is wrong with the pattern, or NULL. */
static const char *add_pattern(GArray *rules, const char *pattern, unsigned number)
{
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
	/* A JNI function's frame has its Java name. */
	if (g_str_has_prefix(body, "Java_")) {
		g_autofree char *symbol = rule.pieces[0];

		rule.pieces[0] = names_readable(symbol);
	}
	rule.names_title = g_regex_match_simple(" \\(|\\+0x|…|:[0-9]", body, 0, 0);
	g_array_append_val(rules, rule);
	return NULL;
}

/* Cuts off a comment, and the build id that accountd prints after a nameless frame. */
static void cut_trailer(char *line)
{
	static const char *const trailers[] = { " #", "\t#", " (build id " };

	for (size_t i = 0; i < G_N_ELEMENTS(trailers); i++) {
		char *found = strstr(line, trailers[i]);

		if (found)
			*found = '\0';
	}
}

/* Returns what is wrong with the line, or NULL. */
static const char *add_rule(GArray *rules, const char *line, unsigned number)
{
	if (g_ascii_strncasecmp(line, PREFIX, strlen(PREFIX)) != 0)
		return "does not start with '" PREFIX "'";

	g_autofree char *pattern = g_strdup(line + strlen(PREFIX));

	cut_trailer(pattern);

	const char *fault = add_pattern(rules, g_strstrip(pattern), number);

	if (fault || !strstr(pattern, CALLED_BY))
		return fault;

	g_auto(GStrv) calls = g_strsplit(pattern, CALLED_BY, -1);
	GArray *links = g_array_index(rules, struct suppression, rules->len - 1).links =
		rules_new();

	for (char **call = calls; *call && !fault; call++)
		fault = add_pattern(links, g_strstrip(*call), number);
	return fault;
}

const char *suppressions_add(GArray **rules, const char *pattern)
{
	g_autofree char *line = g_strconcat(PREFIX, pattern, NULL);

	*rules = *rules ?: rules_new();
	return add_rule(*rules, line, 0);
}

bool suppressions_parse(GArray **rules, const char *text, const char *path)
{
	*rules = *rules ?: rules_new();
	for (unsigned number = 1; *text; number++) {
		size_t length = strcspn(text, "\r\n");
		g_autofree char *line = g_strstrip(g_strndup(text, length));
		const char *fault = *line && *line != '#' ? add_rule(*rules, line, number) : NULL;

		if (fault) {
			diag_error("%s:%u: '%.80s' %s", path, number, line, fault);
			diag_hint("a suppression looks like '" PREFIX
				  "parse_config'; a comment starts with '#'");
			return false;
		}
		text += length;
		text += strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
	}
	return true;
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

static bool matches_title(const struct suppression *rule, const struct frame *frame)
{
	if (!rule->names_title)
		return false;

	g_autofree char *title = frame_title(frame), *full_title = frame_full_title(frame);

	return matches(rule, title) || matches(rule, full_title);
}

static bool matches_frame(const struct suppression *rule, const struct frame *frame)
{
	return matches(rule, frame->function) || matches(rule, frame->file) ||
	       matches(rule, frame->module) || matches_title(rule, frame);
}

/* Not by path: in a folder such as src/main, every frame would pass for the function main. */
static bool matches_link(const struct suppression *link, const struct frame *frame)
{
	g_autofree char *name = frame_name(frame);

	return matches(link, name) || matches_title(link, frame);
}

int suppressions_match(const GArray *rules, const struct frame *frame)
{
	for (unsigned i = 0; i < rules->len; i++) {
		if (matches_frame(&g_array_index(rules, struct suppression, i), frame))
			return (int)i;
	}
	return SUPPRESSION_NONE;
}

bool suppressions_have_chain(const GArray *rules)
{
	for (unsigned i = 0; i < rules->len; i++) {
		if (g_array_index(rules, struct suppression, i).links)
			return true;
	}
	return false;
}

/* accountd leaves wrappers out of the chains that it prints. */
static bool chain_starts_at(const GArray *links, const GArray *frames, unsigned first)
{
	unsigned matched = 0;

	for (unsigned i = first; i < frames->len && matched < links->len; i++) {
		const struct frame *frame = &g_array_index(frames, struct frame, i);

		if (matches_link(&g_array_index(links, struct suppression, matched), frame))
			matched++;
		else if (!matched || !frame->wrapper)
			return false;
	}
	return matched == links->len;
}

int suppressions_match_chain(const GArray *rules, const GArray *frames)
{
	for (unsigned i = 0; i < rules->len; i++) {
		const GArray *links = g_array_index(rules, struct suppression, i).links;

		for (unsigned first = 0; links && first < frames->len; first++) {
			if (chain_starts_at(links, frames, first))
				return (int)i;
		}
	}
	return SUPPRESSION_NONE;
}
