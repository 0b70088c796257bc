#include "model/figure.h"

void figures_clear(void *record, const struct figure_field *fields)
{
	for (; fields->name; fields++)
		*(figure *)((char *)record + fields->offset) = FIGURE_ABSENT;
}

json_t *figures_to_json(json_t *object, const void *record, const struct figure_field *fields)
{
	for (; fields->name; fields++)
		json_object_set_new(object, fields->name,
				    figure_to_json(figure_get(record, fields)));
	return object;
}

json_t *records_to_json(GArray *records, json_t *(*to_json)(const void *record))
{
	size_t record_bytes = g_array_get_element_size(records);
	json_t *array = json_array();

	for (size_t i = 0; i < records->len; i++)
		json_array_append_new(array, to_json(records->data + i * record_bytes));
	return array;
}
