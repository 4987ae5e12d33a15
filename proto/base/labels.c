#include "tally/base/labels.h"

#include <string.h>

const char *tally_label_set_value(const struct tally_label_set *set, const char *name)
{
	for (size_t i = 0; i < set->n_labels; i++)
		if (strcmp(set->labels[i].name, name) == 0)
			return set->labels[i].value;
	return "";
}
