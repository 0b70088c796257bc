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
