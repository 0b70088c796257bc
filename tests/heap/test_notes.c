/* The list that notes_visit_list() picks, against the one that was made. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "allocators/glibc/link_index.h"

enum { NODES = 20000, LISTED = 17000 };

/* Nodes by rank, from 1. The first LISTED of the order are the list, and the others are stale. */
struct scene {
	uint64_t numbers[NODES + 1];
	unsigned order[NODES];
	unsigned next[NODES + 1]; /* 0 at an end */
};

static struct scene *make_scene(bool shuffled, int widest_gap)
{
	struct scene *scene = g_new0(struct scene, 1);
	g_autoptr(GRand) dice = g_rand_new_with_seed(1);

	for (int i = 0; i < NODES; i++) {
		int place = shuffled ? g_rand_int_range(dice, 0, i + 1) : i;

		scene->numbers[i + 1] =
			scene->numbers[i] + g_rand_int_range(dice, 1, widest_gap + 1);
		scene->order[i] = scene->order[place];
		scene->order[place] = i + 1;
	}
	for (int i = 0; i + 1 < LISTED; i++)
		scene->next[scene->order[i]] = scene->order[i + 1];
	/* Stale links end, join the list, or join each other; a thousand join one node. */
	for (int i = LISTED; i < NODES; i++) {
		int to = i % 3 == 0 ? LISTED : g_rand_int_range(dice, i % 3 == 1 ? 0 : i - 5, i);

		scene->next[scene->order[i]] = i % 50 && to != i ? scene->order[to] : 0;
	}
	return scene;
}

static void append_node(void *nodes, uint64_t node)
{
	g_array_append_val(nodes, node);
}

/* NULL if no list was found. The node of one rank may be left out. */
static GArray *pick(const struct scene *scene, unsigned missing)
{
	struct notes *notes = notes_new();
	GArray *nodes = g_array_new(FALSE, FALSE, sizeof(uint64_t));

	for (unsigned rank = 1; rank <= NODES; rank++) {
		if (rank != missing)
			notes_add(notes, scene->numbers[rank], scene->numbers[scene->next[rank]]);
	}
	if (!notes_visit_list(notes, scene->numbers[scene->order[0]], append_node, nodes)) {
		assert_int_equal(nodes->len, 0);
		g_clear_pointer(&nodes, g_array_unref);
	}
	notes_free(notes);
	return nodes;
}

static void assert_picks_the_list(const struct scene *scene)
{
	g_autoptr(GArray) nodes = pick(scene, 0);
	g_autofree bool *listed = g_new0(bool, NODES + 1);

	assert_non_null(nodes);
	assert_int_equal(nodes->len, LISTED);
	for (int i = 0; i < LISTED; i++)
		listed[scene->order[i]] = true;
	for (unsigned rank = 1, i = 0; rank <= NODES; rank++) {
		if (listed[rank])
			assert_int_equal(g_array_index(nodes, uint64_t, i++), scene->numbers[rank]);
	}
}

static void stale_links_are_left_out_in_any_order(void **state)
{
	/* The last puts some nodes far enough apart for numbers of the greatest length. */
	static const int widest_gaps[] = { 1, 100, 70000 };

	(void)state;
	for (size_t i = 0; i < 2 * G_N_ELEMENTS(widest_gaps); i++) {
		g_autofree struct scene *scene = make_scene(i % 2, widest_gaps[i / 2]);

		assert_picks_the_list(scene);
	}
}

static void a_list_with_a_link_missing_is_refused(void **state)
{
	static const int places[] = { 0, 1, LISTED / 2, LISTED - 1 };
	g_autofree struct scene *scene = make_scene(true, 100);

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
		assert_null(pick(scene, scene->order[places[i]]));
}

static void a_list_that_loops_is_refused(void **state)
{
	g_autofree struct scene *scene = make_scene(true, 100);

	(void)state;
	scene->next[scene->order[LISTED - 1]] = scene->order[LISTED / 2];
	assert_null(pick(scene, 0));
}

static void neighbours_take_two_bytes(void **state)
{
	struct notes *notes = notes_new();

	(void)state;
	assert_false(notes_visit_list(notes, 1, append_node, NULL));
	assert_int_equal(notes_add(notes, 1, 11), 2);
	assert_int_equal(notes_add(notes, 11, 1), 2);
	assert_int_equal(notes_add(notes, 11, 21), 0);
	notes_free(notes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stale_links_are_left_out_in_any_order),
		cmocka_unit_test(a_list_with_a_link_missing_is_refused),
		cmocka_unit_test(a_list_that_loops_is_refused),
		cmocka_unit_test(neighbours_take_two_bytes),
	};

	return cmocka_run_group_tests_name("heap notes", tests, NULL, NULL);
}
