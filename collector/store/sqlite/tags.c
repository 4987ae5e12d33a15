#include "collector/store/sqlite/tags.h"

#include "collector/store/pack.h"
#include "tally/base/intern.h"

#define ROWS_PER_CALL 4096
#define TAG_BYTES 256 /* about what one takes */

/* A tag is the index of one of these, plus one. */
struct group {
	uint32_t values; /* the key: an index of the tags' values, */
	int32_t cpu;	 /* and a CPU or -1 */
	GArray *rows;
};

struct Tags {
	const char *const *by;
	store_group_fn each;
	void *context;
	bool by_cpu;
	GPtrArray *values; /* each is a string for each label of `by`, one after another */
	GHashTable *known; /* the same as GBytes, to their index */
	struct tally_intern groups;
	GArray *waiting; /* the tags that have rows */
	const Source *source;
	int64_t bucket_ns;
};

Tags *tags_new(const char *const *by, store_group_fn each, void *context)
{
	Tags *tags = g_new(Tags, 1);

	*tags = (Tags){ by, each, context, g_strv_contains(by, TALLY_CPU_LABEL) };
	tags->known = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
					    (GDestroyNotify)g_bytes_unref, NULL);
	tags->values = g_ptr_array_new();
	tags->waiting = g_array_new(false, false, sizeof(uint32_t));
	tally_intern_init(&tags->groups, offsetof(struct group, rows), sizeof(struct group));
	return tags;
}

static struct group *group_of(const Tags *tags, uint32_t tag)
{
	return tally_intern_row(&tags->groups, tag - 1);
}

void tags_free(Tags *tags)
{
	for (uint32_t tag = 1; tag <= tags_count(tags); tag++)
		g_clear_pointer(&group_of(tags, tag)->rows, g_array_unref);
	tally_intern_clear(&tags->groups);
	g_array_unref(tags->waiting);
	g_ptr_array_unref(tags->values);
	g_hash_table_unref(tags->known);
	g_free(tags);
}

uint32_t tags_of_series(Tags *tags, const struct series *series)
{
	GString *text = g_string_new(NULL);
	g_autoptr(GBytes) values = NULL;
	void *index;

	for (const char *const *name = tags->by; *name; name++)
		pack_string(text, tally_label_set_value(&series->labels, *name));
	values = g_string_free_to_bytes(text);
	if (!g_hash_table_lookup_extended(tags->known, values, NULL, &index)) {
		index = GUINT_TO_POINTER(tags->values->len);
		g_hash_table_insert(tags->known, g_bytes_ref(values), index);
		g_ptr_array_add(tags->values, (void *)g_bytes_get_data(values, NULL));
	}
	return 1 + tally_intern_add(&tags->groups, &(struct group){ GPOINTER_TO_UINT(index), -1 });
}

uint32_t tags_on_cpu(Tags *tags, uint32_t tag, int32_t cpu)
{
	if (!tags->by_cpu)
		return tag;
	return 1 +
	       tally_intern_add(&tags->groups, &(struct group){ group_of(tags, tag)->values, cpu });
}

size_t tags_count(const Tags *tags)
{
	return tags->groups.n_rows;
}

size_t tags_bytes(const Tags *tags)
{
	return tags_count(tags) * TAG_BYTES;
}

bool tags_match(const Tags *tags, const Source *source, int64_t bucket_ns)
{
	if (!tags->source || bucket_ns != tags->bucket_ns)
		return false;
	for (const char *const *name = tags->by; source != tags->source && *name; name++)
		if (!g_str_equal(source_label(source, *name), source_label(tags->source, *name)))
			return false;
	return true;
}

void tags_enter(Tags *tags, const Source *source, int64_t bucket_ns)
{
	tags->source = source;
	tags->bucket_ns = bucket_ns;
}

static bool call(Tags *tags, const struct group *group, GError **error)
{
	g_autofree const char **values = g_new0(const char *, g_strv_length((GStrv)tags->by) + 1);
	const char *of_series = tags->values->pdata[group->values];
	struct tally_digits cpu = labels_cpu_text(group->cpu);

	for (size_t i = 0; tags->by[i]; i++, of_series += strlen(of_series) + 1) {
		if (g_str_equal(tags->by[i], TALLY_CPU_LABEL))
			values[i] = cpu.text;
		else
			values[i] =
				*of_series ? of_series : source_label(tags->source, tags->by[i]);
	}
	return tags->each(tags->context,
			  &(struct store_group){ values, tags->bucket_ns,
						 (const void *)group->rows->data,
						 group->rows->len },
			  error);
}

bool tags_give(Tags *tags, uint32_t tag, const struct store_weight *row, GError **error)
{
	struct group *group = group_of(tags, tag);

	if (!group->rows) {
		group->rows = g_array_new(false, false, sizeof(*row));
		g_array_append_val(tags->waiting, tag);
	}
	if (group->rows->len == ROWS_PER_CALL) {
		if (!call(tags, group, error))
			return false;
		g_array_set_size(group->rows, 0);
	}
	g_array_append_vals(group->rows, row, 1);
	return true;
}

bool tags_flush(Tags *tags, GError **error)
{
	for (unsigned i = 0; i < tags->waiting->len; i++) {
		struct group *group = group_of(tags, g_array_index(tags->waiting, uint32_t, i));

		if (!call(tags, group, error))
			return false;
		g_clear_pointer(&group->rows, g_array_unref);
	}
	g_array_set_size(tags->waiting, 0);
	return true;
}
