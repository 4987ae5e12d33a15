/* The names of the labels that a selection has, and the values of one of them. */
#pragma once

#include "collector/query/answer.h"

struct label_options {
	const char *label;    /* whose values to list, or NULL */
	const char *contains; /* keeps the values that hold this text in any case, or NULL */
	size_t limit;
};

typedef struct LabelList {
	Answer answer; /* always lists what is available */
	GStrv names;
	GStrv sample_names; /* those among them that belong to samples, for any source */
	GStrv values;	    /* NULL if no label was named */
	bool truncated;	    /* there are more values than the limit */
} LabelList;

bool label_list_query(LabelList *result, Selection *selection, const struct label_options *options,
		      GError **error);
void label_list_clear(LabelList *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LabelList, label_list_clear)
