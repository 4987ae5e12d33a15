#include "tally/profile/labels.h"

#include <stdlib.h>

#include "proto/profile/model.h"
#include "tally/base/text.h"

static int compare_labels(const void *a, const void *b)
{
	return strcmp(((const struct tally_label *)a)->name, ((const struct tally_label *)b)->name);
}

char *tally_labels_text(const struct tally_label *labels, size_t n_labels)
{
	g_autofree struct tally_label *sorted = g_memdup2(labels, n_labels * sizeof(*labels));
	GString *text = g_string_new(NULL);

	if (n_labels)
		qsort(sorted, n_labels, sizeof(*sorted), compare_labels);
	for (size_t i = 0; i < n_labels; i++) {
		if (!*sorted[i].value || (i && !compare_labels(&sorted[i - 1], &sorted[i])))
			continue;
		g_string_append_c(g_string_append(text, sorted[i].name), '=');
		tally_text_append_printable(text, sorted[i].value);
		g_string_append_c(text, '\n');
	}
	return g_string_free(text, false);
}

char *tally_labels_text_of_sample(GHashTable *source_labels, bool imported,
				  const struct tally_label_set *set)
{
	g_autoptr(GArray) labels = g_array_new(false, false, sizeof(struct tally_label));
	GHashTableIter iter;
	void *name, *value;

	g_array_append_vals(labels, set->labels, set->n_labels);
	g_hash_table_iter_init(&iter, source_labels);
	while (g_hash_table_iter_next(&iter, &name, &value))
		if (!tally_label_is_builtin(name) || (!imported && g_str_equal(name, "host")))
			g_array_append_vals(labels, &(struct tally_label){ name, value }, 1);
	return tally_labels_text((const struct tally_label *)labels->data, labels->len);
}

uint32_t tally_profile_labels(TallyProfile *profile, const char *text)
{
	if (!*text)
		return 0;
	text = profile_intern(profile, text);
	return tally_intern_add(&profile->label_sets, &text) + 1;
}

const char *profile_labels_text(const TallyProfile *profile, uint32_t labels)
{
	return labels ? *(const char **)tally_intern_row(&profile->label_sets, labels - 1) : "";
}
